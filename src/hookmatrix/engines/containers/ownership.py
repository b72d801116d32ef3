"""Tell the containers of live runs from those that a killed run left."""

from __future__ import annotations

import contextlib
import os
import socket
import time
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hookmatrix.system.files import short_hash
from hookmatrix.system.locks import Lock, is_held

OWNER = "hookmatrix.owner"
_DEADLINE = "hookmatrix.deadline"
_CELL = "hookmatrix.cell"
_LATE = 600
_DAY = 24 * 3600


class Owner:
    """This process, which holds a lock for as long as it lives."""

    def __init__(self, locks: Path) -> None:
        self.locks = locks
        # Runs can see each other's locks only if they share this very folder, on this very boot.
        boot = Path("/proc/sys/kernel/random/boot_id")
        machine = boot.read_text() if boot.exists() else socket.gethostname()
        self._scope = short_hash([machine, locks.stat().st_dev, locks.stat().st_ino])
        self.token = self._scope + os.urandom(6).hex()
        lock = Lock(self._file(self.token))
        lock.acquire()
        weakref.finalize(self, _release, lock, self._file(self.token))

    def labels(self, cell: str, seconds: float) -> dict[str, str]:
        return {OWNER: self.token, _CELL: cell, _DEADLINE: str(round(time.time() + seconds))}

    def finds_dead(self, token: str, made: float) -> bool:
        """Whether the run that made an image is dead. One whose lock cannot be seen is given a day."""
        return not is_held(self._file(token)) if token.startswith(self._scope) else time.time() > made + _DAY

    def finds_abandoned(self, listed: Mapping[str, Any]) -> bool:
        """Whether a container, as the engine lists it, belongs to a run that is dead."""
        labels = listed["Labels"]
        if labels[OWNER].startswith(self._scope):
            return not is_held(self._file(labels[OWNER]))
        deadline = labels.get(_DEADLINE, "")
        return listed["State"] != "running" and deadline.isdecimal() and time.time() > int(deadline) + _LATE

    def _file(self, token: str) -> Path:
        return self.locks / f"run-{short_hash(token)}.lock"


def _release(lock: Lock, file: Path) -> None:
    with lock, contextlib.suppress(OSError):
        file.unlink()
