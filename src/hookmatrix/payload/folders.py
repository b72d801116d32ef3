"""List, hash and copy a folder of the user's. Whatever cannot be copied is refused."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from hookmatrix.errors import UsageError
from hookmatrix.results.layout import is_output
from hookmatrix.system.files import file_hash, short_hash

_CACHES = {"__pycache__", ".hookmatrix", ".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
_AT_THE_TOP = {".git", ".nox", ".tox"}
"""Further down, such a folder may be a test's data."""


def entries_of(folder: Path) -> dict[str, Path]:
    """By relative name: the files, the empty folders, and the links that cannot be followed."""
    entries: dict[str, Path] = {}
    waiting = [path for path in _children(folder) if path.name not in _AT_THE_TOP]
    while waiting:
        path = waiting.pop()
        if is_output(path) or _is_cache_or_environment(path):
            continue
        name = path.relative_to(folder).as_posix()
        _check(path, name)
        children = _children(path) if path.is_dir() and link_target(path) is None else []
        if children:
            waiting += children
        else:
            entries[name] = path
    return dict(sorted(entries.items()))


def link_target(path: Path) -> str | None:
    """What the copy links to, if the path leads nowhere or back up. None for every other path."""
    if path.is_symlink() and not path.exists():
        return str(path.readlink())
    steps = _steps_up(path)
    if steps is None:
        return None
    return "/".join([".."] * steps) or "."


def entries_hash(entries: Mapping[str, Path]) -> str:
    """Without the empty folders: git has none, so two checkouts of one commit may differ in them."""
    hashes = {}
    for name, path in entries.items():
        if path.is_file():
            hashes[name] = file_hash(path)
        elif target := link_target(path):
            hashes[name] = f"a link to {target}"
    return short_hash(hashes)


def copy_entry(source: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if target := link_target(source):
        copy.symlink_to(target)
    elif source.is_dir():
        copy.mkdir()
    else:
        shutil.copyfile(source, copy)
        copy.chmod(source.stat().st_mode | 0o600)


def _children(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError as error:
        raise UsageError(f"cannot read {folder}: {error.strerror}; make it readable, or move it away") from None


def _is_cache_or_environment(path: Path) -> bool:
    if not path.is_dir():
        return False
    is_environment = os.access(path / "pyvenv.cfg", os.F_OK) and os.path.lexists(path / "bin/python")
    return is_environment or path.name in _CACHES


def _steps_up(path: Path) -> int | None:
    """If the path leads to a folder that it lies in: how far that is above the path's own folder."""
    if path.is_dir():
        for steps, parent in enumerate(path.parents):
            if parent.samefile(path):
                return steps
    return None


def _check(path: Path, name: str) -> None:
    if path.exists() and not path.is_file() and not path.is_dir():
        raise UsageError(f"cannot copy {path}: it is a pipe, a socket or a device; move it away")
    steps = _steps_up(path)
    if steps is not None and steps > name.count("/"):
        raise UsageError(f"cannot copy {path}: it leads to a folder above the one to copy; link to what is needed")
