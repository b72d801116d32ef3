"""Copy files into and out of a container."""

from __future__ import annotations

import contextlib
import io
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from docker.errors import NotFound

from hookmatrix.engines.base import MOST_LOG_BYTES
from hookmatrix.engines.containers.spec import CACHE, ROOT, UID, USER
from hookmatrix.payload.contents import HOME, LOGS, Payload, tar_entry


def copy_in(api: Any, container: str, payload: Payload, cache: Path) -> None:
    root = PurePosixPath(ROOT)
    # Not in /tmp, which many systems keep in memory: a suite can hold large files.
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache) as file:
        payload.write_archive(file, root.name)
        api.put_archive(container, str(root.parent), file)


def prepare_ready_made(api: Any, container: str) -> None:
    """Give a ready-made image what ours have: a name for the user, and a cache that the user can write to."""
    passwd = b"".join(data for _, data in _files(api, container, "/etc/passwd"))
    if f":{UID}:".encode() not in passwd:
        passwd = passwd.rstrip(b"\n") + f"\n{USER}:x:{UID}:{UID}::{ROOT}/{HOME}:/bin/bash\n".encode()
        _put(api, container, "/etc", tar_entry("passwd", 0o644, len(passwd)), passwd)
    cache = PurePosixPath(CACHE)
    _put(api, container, str(cache.parent), tar_entry(cache.name, 0o777), b"")


def copy_logs_out(api: Any, container: str) -> dict[str, bytes]:
    return {name.removeprefix(f"{LOGS}/"): data for name, data in _files(api, container, f"{ROOT}/{LOGS}")}


def _put(api: Any, container: str, folder: str, entry: tarfile.TarInfo, data: bytes) -> None:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(entry, io.BytesIO(data))
    api.put_archive(container, folder, file.getvalue())


def _files(api: Any, container: str, path: str) -> Iterator[tuple[str, bytes]]:
    """The plain files at a path, as far as the limit goes."""
    file = io.BytesIO()
    with contextlib.suppress(NotFound, tarfile.ReadError):
        for chunk in api.get_archive(container, path)[0]:
            file.write(chunk)
            if file.tell() > MOST_LOG_BYTES:
                break
        file.seek(0)
        with tarfile.open(fileobj=file, mode="r|") as archive:
            for entry in archive:
                if not entry.isfile() or ".." in entry.name.split("/"):
                    continue
                content = archive.extractfile(entry)
                if content:
                    yield entry.name.lstrip("/"), content.read()
