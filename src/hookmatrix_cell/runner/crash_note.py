"""The verdict that stands if a worker dies now. It changes with each check, and is read only after a death."""

from __future__ import annotations

import contextlib
import os

from hookmatrix_cell.protocol import events


class CrashNote:
    """The first line of a file that a worker and its supervisor share. Writing it wakes nobody, unlike an event."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def write(self, verdict: events.IfCrashed | None) -> None:
        line = events.dumps(verdict) if verdict else ""
        with contextlib.suppress(OSError):  # a full disk is no fault of the case that makes the check
            os.pwrite(self._descriptor, f"{line}\n".encode(), 0)

    def read(self) -> events.IfCrashed | None:
        content = os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0)
        try:
            verdict = events.loads(content.partition(b"\n")[0])
        except ValueError:  # there is none, or the worker died as it wrote
            return None
        return verdict if isinstance(verdict, events.IfCrashed) else None
