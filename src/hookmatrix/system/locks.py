"""Locks that hold across processes and users, and die with their holder.

They use flock directly: some must be shared, and all must open a file that another user owns.
Each is a file that is open for writing, without which NFS refuses an exclusive lock.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from hookmatrix.errors import CellError

_ANYONE_MAY_WRITE = 0o666
_SET_MODE_SECONDS = 0.2


def shared_folder(named: Path | None) -> Path:
    """The folder of locks for this host. It does not depend on who asks, or on their TMPDIR."""
    parent = Path("/run/lock")
    if not (parent.is_dir() and parent.stat().st_mode & stat.S_IWOTH):
        parent = Path("/tmp")
    folder = named or parent / "hookmatrix"
    try:
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o1777)
    except OSError as error:
        raise CellError(f"cannot make the lock folder {folder}: {error.strerror}; set --lock-dir") from None
    return folder


class Lock:
    """A lock on a file, which is made if need be."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = _open(path)

    def __enter__(self) -> Lock:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def attempt(self, *, shared: bool = False) -> bool:
        return _flock(self._descriptor, shared=shared, blocking=False)

    def acquire(self, wait: Callable[[], None] | None = None, *, shared: bool = False) -> None:
        """Take the lock, calling `wait` for as long as another holds it."""
        while True:
            if not _flock(self._descriptor, shared=shared, blocking=wait is None):
                assert wait
                wait()
            elif self._is_current():
                return
            else:
                # The last holder removed the file, and a lock on a removed file keeps nobody out.
                removed, self._descriptor = self._descriptor, _open(self._path)
                os.close(removed)

    def _is_current(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), self._path.stat())
        except FileNotFoundError:
            return False


@contextlib.contextmanager
def locked(path: Path, wait: Callable[[], None] | None = None, *, shared: bool = False) -> Iterator[Lock]:
    with Lock(path) as lock:
        lock.acquire(wait, shared=shared)
        yield lock


@contextlib.contextmanager
def locked_briefly(path: Path) -> Iterator[None]:
    """An exclusive lock that leaves no file behind."""
    with locked(path):
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                path.unlink()


def is_held(path: Path) -> bool:
    try:
        descriptor = _open_existing(path)
    except FileNotFoundError:
        return False
    try:
        return not _flock(descriptor, shared=False, blocking=False)
    finally:
        os.close(descriptor)


def _flock(descriptor: int, *, shared: bool, blocking: bool) -> bool:
    operation = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if not blocking:
        operation |= fcntl.LOCK_NB
    try:
        fcntl.flock(descriptor, operation)
    except BlockingIOError:
        return False
    return True


def _open(path: Path) -> int:
    # In a sticky folder, Linux refuses O_CREAT on another user's file (fs.protected_regular).
    while True:
        with contextlib.suppress(FileNotFoundError):
            return _open_existing(path)
        with contextlib.suppress(FileExistsError):
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, _ANYONE_MAY_WRITE)
            with contextlib.suppress(PermissionError):  # some file systems have no modes
                os.fchmod(descriptor, _ANYONE_MAY_WRITE)
            return descriptor


def _open_existing(path: Path) -> int:
    try:
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    except PermissionError:
        # Another user may have made the file just now, and not yet set its mode.
        time.sleep(_SET_MODE_SECONDS)
    try:
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    except PermissionError:
        raise CellError(f"cannot write to the lock {path}; have its owner remove it, or make it writable") from None
