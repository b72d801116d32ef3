"""Restore a cell's compile caches from --saved-caches, and save them there. A failure of either only costs time."""

from __future__ import annotations

import contextlib
import gzip
import json
import os
import re
import tarfile
import tempfile
import threading
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hookmatrix.engines.base import Engine, Environment, Launch, Streams
from hookmatrix.errors import CellError
from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.contents import LIBRARY, START_SCRIPTS, Payload
from hookmatrix.system import redaction, resources
from hookmatrix.system.task import Task

_KEPT_ARCHIVES = 3
"""For each cell. A pool of runners has several kinds of processor."""
_SCRIPT = "cache_archive.py"


@contextlib.contextmanager
def saved_caches(
    folder: Path | None, engine: Engine, cell: Cell, environment: Environment, task: Task
) -> Iterator[None]:
    if folder is None:
        yield
        return
    caches = _Caches(folder / cell.id, engine, cell, environment)
    archive = None
    task.enter("cache")
    with _warning(task, "restored"):
        archive = caches.archive()
        if archive.exists():
            task.say(f"restoring the compile caches from {archive}, unless the cell has some")
            caches.restore(archive)
    yield
    if archive and not task.cancellation.requested:
        task.enter("cache")
        with _warning(task, "saved"):
            caches.save(archive)


@contextlib.contextmanager
def _warning(task: Task, what: str) -> Iterator[None]:
    try:
        yield
    except (CellError, OSError) as error:
        task.say(f"warning: the compile caches were not {what}: {error}")


def _names_in(archive: Path) -> set[str] | None:
    """None if it is absent or damaged. Compilers name what they cache after its source, so new work has a new name."""
    try:
        with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as entries:
            names = set(entries.getnames())
            stream.read()  # the checksum comes last
    except (OSError, EOFError, tarfile.TarError, zlib.error):
        return None
    return names


def _send_secrets(descriptor: int) -> None:
    """Through a pipe, so that they reach no disk."""
    with contextlib.suppress(BrokenPipeError), os.fdopen(descriptor, "w", encoding="ascii") as pipe:
        json.dump(redaction.secret_values(), pipe)


@dataclass(frozen=True)
class _Caches:
    folder: Path
    engine: Engine
    cell: Cell
    environment: Environment

    def archive(self) -> Path:
        """Named after what only the cell can see: its processor, its compilers and its installed code."""
        with tempfile.TemporaryFile() as output:
            self._call(["key"], output=output)
            output.seek(0)
            key = re.search(rb"(?m)^[0-9a-f]{16}$", output.read())
        if not key:
            raise CellError("the cell gave no key for them")
        return self.folder / f"{key[0].decode()}.tar.gz"

    def restore(self, archive: Path) -> None:
        with archive.open("rb") as file:
            self._call(["restore"], source=file)

    def save(self, archive: Path) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = archive.with_name(f".{os.urandom(4).hex()}.draft")
        try:
            secrets, writing_end = os.pipe()
            with os.fdopen(secrets, "rb") as source, draft.open("wb") as file:
                threading.Thread(target=_send_secrets, args=[writing_end], daemon=True).start()
                self._call(["save"], source=source, output=file)
            # A file that keeps its bytes need not be carried to the next machine again.
            old_names = _names_in(archive)
            if old_names is not None and old_names == _names_in(draft):
                archive.touch()
            else:
                draft.replace(archive)
        finally:
            draft.unlink(missing_ok=True)
        newest_first = sorted(self.folder.glob("*.tar.gz"), key=os.path.getmtime, reverse=True)
        for old in newest_first[_KEPT_ARCHIVES:]:
            old.unlink()

    def _call(self, arguments: Sequence[str], source: IO[bytes] | None = None, output: IO[bytes] | None = None) -> None:
        payload = Payload({**START_SCRIPTS, f"{LIBRARY}/{_SCRIPT}": resources.DOCKER / _SCRIPT})
        launch = Launch(cell=self.cell, environment=self.environment, payload=payload)
        with tempfile.TemporaryFile() as empty, tempfile.TemporaryFile() as errors:
            streams = Streams(stdin=source or empty, stdout=output or errors, stderr=errors)
            status = self.engine.interact(launch, lambda _, python: [python, _SCRIPT, *arguments], streams)
            if status:
                errors.seek(0)
                raise CellError(errors.read().decode(errors="replace").strip()[-500:] or f"exit status {status}")
