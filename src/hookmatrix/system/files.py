"""Write files whole or not at all, and list and hash folders."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from hookmatrix.errors import OutputError


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Word any failure to write below `folder`."""
    try:
        yield
    except OSError as error:
        advice = "free some space or make it writable, or choose another folder with --out"
        raise OutputError(f"cannot write to {folder}: {error.strerror or error}; {advice}") from None


def replace_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write every file aside first, so that a full disk leaves the earlier set whole."""
    drafts = {name: folder / f".{name}.{os.urandom(4).hex()}.draft" for name in contents}
    with writing(folder):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, draft in drafts.items():
                draft.write_bytes(contents[name])
            for name, draft in drafts.items():
                draft.replace(folder / name)
        finally:
            for draft in drafts.values():
                with contextlib.suppress(OSError):
                    draft.unlink()


def source_files(folder: Path) -> dict[str, Path]:
    """A folder's plain files by relative name, without bytecode. payload/folders.py lists a folder of the user's."""
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: files[name] for name in sorted(files) if "__pycache__" not in name.split("/")}


def file_hash(path: Path) -> str:
    status = path.stat()
    return _file_hash(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.cache
def _file_hash(path: Path, version: tuple[int, ...]) -> str:
    """`version` only tells the cache when the file has changed."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def tree_hash(files: Mapping[str, Path]) -> str:
    return short_hash({name: file_hash(path) for name, path in files.items()})


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def from_here(path: Path) -> Path:
    """The path from the user's folder, if it lies below that. Any other is returned as it is."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def portable(path: Path) -> str:
    """The path from the user's folder, or else its last part: the rest means nothing on another machine."""
    short = from_here(path)
    return short.name if short.is_absolute() else str(short)


def link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source.resolve())
    except OSError:
        shutil.copy(source, target)


def size_of(folder: Path) -> int:
    return sum(Path(parent, name).lstat().st_size for parent, _, names in os.walk(folder) for name in names)
