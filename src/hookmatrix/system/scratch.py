"""Working folders that go when their run ends, or with a later run if it was killed."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from hookmatrix.system.locks import is_held, locked_briefly


@contextlib.contextmanager
def scratch_folder(cache: Path) -> Iterator[Path]:
    for abandoned in abandoned_folders(cache):
        remove_scratch_folder(abandoned)
    folder = cache / "work" / os.urandom(6).hex()
    folder.parent.mkdir(parents=True, exist_ok=True)
    # The lock comes first, so that a folder without one is always a dead run's.
    with locked_briefly(_lock_file(folder)):
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def abandoned_folders(cache: Path) -> list[Path]:
    folders = (path for path in (cache / "work").glob("*") if path.is_dir())
    return [folder for folder in folders if not is_held(_lock_file(folder))]


def remove_scratch_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    _lock_file(folder).unlink(missing_ok=True)


def _lock_file(folder: Path) -> Path:
    return folder.with_suffix(".lock")
