"""A supervisor's standard output and standard error."""

from __future__ import annotations

import sys
import time

_PAUSE_SECONDS = 0.2


class Outbox:
    """Each write wakes the container engine and the host, which costs a sixth of a quick case's time."""

    def __init__(self) -> None:
        self.output = bytearray()
        self.errors = bytearray()
        self._last_sent = 0.0

    @property
    def has_paused(self) -> bool:
        """Whether enough time has passed since the last write."""
        return time.monotonic() > self._last_sent + _PAUSE_SECONDS

    def send(self) -> None:
        # The events go first, so that whoever sees a case's output has the outcomes of those before it.
        for waiting, stream in ((self.errors, sys.stderr), (self.output, sys.stdout)):
            data = bytes(waiting)
            waiting.clear()
            if data:
                stream.buffer.write(data)
                stream.buffer.flush()
                self._last_sent = time.monotonic()
