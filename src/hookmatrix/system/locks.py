"""Locks that hold across processes and users, and die with their holder.

They use flock directly: some must be shared, and all must open a file that another user owns.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from hookmatrix.errors import CellError


def shared_folder(named: Path | None) -> Path:
    """The folder of locks for this host. It does not depend on who asks, or on their TMPDIR."""
    system = Path("/run/lock")
    parent = system if system.is_dir() and system.stat().st_mode & stat.S_IWOTH else Path("/tmp")
    folder = named or parent / "hookmatrix"
    try:
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o1777)
    except OSError as error:
        raise CellError(f"cannot make the lock folder {folder}: {error.strerror}; set --lock-dir") from None
    return folder


class Lock:
    """A lock on a file, which is made if need be, or on a folder."""

    def __init__(self, path: Path) -> None:
        self._descriptor = _open(path)

    def __enter__(self) -> Lock:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def attempt(self, *, shared: bool = False) -> bool:
        try:
            fcntl.flock(self._descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def acquire(self, wait: Callable[[], None] | None = None, *, shared: bool = False) -> None:
        """Take the lock, calling `wait` for as long as another holds it."""
        if wait is None:
            fcntl.flock(self._descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
            return
        while not self.attempt(shared=shared):
            wait()


@contextlib.contextmanager
def locked(path: Path, wait: Callable[[], None] | None = None, *, shared: bool = False) -> Iterator[Lock]:
    with Lock(path) as lock:
        lock.acquire(wait, shared=shared)
        yield lock


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    with Lock(path) as lock:
        return not lock.attempt()


def _open(path: Path) -> int:
    # In a sticky folder, Linux refuses O_CREAT on another user's file (fs.protected_regular).
    with contextlib.suppress(FileNotFoundError):
        return os.open(path, os.O_RDONLY)
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, os.O_RDONLY)
    os.fchmod(descriptor, 0o444)
    return descriptor
