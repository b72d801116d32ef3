"""Write files whole or not at all, and list and hash folders."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from hookmatrix.errors import OutputError

_CLUTTER = {"__pycache__", ".git", ".hypothesis", ".mypy_cache", ".nox", ".pytest_cache", ".ruff_cache", ".tox"}


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Word any failure to write below `folder`."""
    try:
        yield
    except OSError as error:
        advice = "free some space or make it writable, or choose another folder with --out"
        raise OutputError(f"cannot write to {folder}: {error.strerror or error}; {advice}") from None


def replace_files(folder: Path, contents: Mapping[str, Iterable[bytes]]) -> None:
    """Write every file aside first, so that a full disk leaves the earlier set whole."""
    drafts = {name: folder / f".{name}.{os.urandom(4).hex()}.draft" for name in contents}
    with writing(folder):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, draft in drafts.items():
                with draft.open("wb") as file:
                    file.writelines(contents[name])
            for name, draft in drafts.items():
                draft.replace(folder / name)
        finally:
            for draft in drafts.values():
                with contextlib.suppress(OSError):
                    draft.unlink()


def source_files(folder: Path, skip: Path | None = None) -> dict[str, Path]:
    """A folder's files by relative name, without caches, virtual environments and the folder `skip`."""
    files: dict[str, Path] = {}
    skipped = skip and skip.resolve()
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        above = {path.resolve() for path in (here, *here.parents)}
        folders[:] = [
            name
            for name in folders
            if name not in _CLUTTER
            and (here / name).resolve() not in {*above, skipped}
            and not (here / name / "pyvenv.cfg").exists()
        ]
        files |= {path.relative_to(folder).as_posix(): path for name in names if (path := here / name).is_file()}
    return dict(sorted(files.items()))


def file_hash(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def tree_hash(files: Mapping[str, Path]) -> str:
    return short_hash({name: file_hash(path) for name, path in files.items()})


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source.resolve())
    except OSError:
        shutil.copy(source, target)


def size_of(folder: Path) -> int:
    return sum(Path(parent, name).lstat().st_size for parent, _, names in os.walk(folder) for name in names)
