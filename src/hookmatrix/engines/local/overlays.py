"""The folders of the overlays that are kept outside containers."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

from hookmatrix.engines.overlays import KEPT_OVERLAYS
from hookmatrix.errors import CellError
from hookmatrix.system.locks import Lock

LAST_USED = "last-used"
"""A file that is first written when the install has finished."""
MAKE_LOCK = "make.lock"

_LIST_PACKAGES = """
import os, sys
print(sys.version)
for folder in filter(os.path.isdir, sys.path):
    for name in sorted(os.listdir(folder)):
        if name.endswith((".dist-info", ".egg-info")):
            print(folder, name, os.stat(os.path.join(folder, name)).st_mtime_ns)
"""


def list_packages(python: str, environ: dict[str, str]) -> str:
    """A text that changes whenever a package is installed in the interpreter, or removed."""
    try:
        return subprocess.run([python, "-c", _LIST_PACKAGES], env=environ, capture_output=True, text=True).stdout
    except OSError as error:
        raise CellError(f"cannot run {python}: {error.strerror}; name an interpreter with --host-python") from None


def overlay_folders(cache: Path, cell_name: str = "*") -> list[Path]:
    return [path for path in (cache / "overlays").glob(f"{cell_name}-*") if path.is_dir()]


def use_lock(folder: Path) -> Path:
    """Beside the folder, so that it holds while the folder is removed."""
    return folder.with_name(f"{folder.name}.lock")


def empty_except(folder: Path, *names: str) -> None:
    for path in folder.iterdir():
        if path.name in names:
            continue
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def remove_unless_in_use(folder: Path) -> None:
    with Lock(use_lock(folder)) as lock:
        if lock.attempt():
            (folder / LAST_USED).unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            use_lock(folder).unlink(missing_ok=True)


def remove_old_overlays(cache: Path, cell_name: str) -> None:
    newest_first = sorted(overlay_folders(cache, cell_name), key=_last_use, reverse=True)
    for folder in newest_first[KEPT_OVERLAYS:]:
        remove_unless_in_use(folder)


def _last_use(folder: Path) -> int:
    try:
        return (folder / LAST_USED).stat().st_mtime_ns
    except FileNotFoundError:
        return 0
