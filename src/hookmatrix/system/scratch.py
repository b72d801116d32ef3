"""Working folders that go when their run ends, or with a later run if it was killed."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from hookmatrix.system.locks import is_held, locked

_UNLOCKED_AT_FIRST = 5
"""Seconds. A folder is made before it can be locked."""


@contextlib.contextmanager
def scratch_folder(cache: Path) -> Iterator[Path]:
    for folder in abandoned_folders(cache):
        shutil.rmtree(folder, ignore_errors=True)
    parent = cache / "work"
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as name, locked(Path(name)):
        yield Path(name)


def abandoned_folders(cache: Path) -> Iterator[Path]:
    for folder in (cache / "work").glob("*"):
        with contextlib.suppress(FileNotFoundError):
            if folder.stat().st_mtime < time.time() - _UNLOCKED_AT_FIRST and not is_held(folder):
                yield folder
