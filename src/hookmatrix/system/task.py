"""One cell's work in progress: its log, its phases and their times."""

from __future__ import annotations

import collections
import contextlib
import queue
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

from hookmatrix.errors import CellError
from hookmatrix.system.cancellation import Cancellation
from hookmatrix_cell.protocol.excerpt import Excerpt

T = TypeVar("T")

RETRY_PAUSES = (1.0, 4.0)
_TRANSIENT = re.compile(
    r"\b(429|50[0234]) (Too Many|Internal Server|Bad Gateway|Service Unavailable|Gateway Time|error responses)"
    r"|toomanyrequests|connection (reset|refused|aborted)|timed out|i/o timeout|handshake timeout|unexpected EOF"
    r"|temporary failure",
    re.IGNORECASE,
)


class Progress(Protocol):
    def announce(self, cell: str, text: str) -> None:
        """A line that stays on the screen."""

    def show(self, cell: str, phase: str, detail: str) -> None:
        """What the cell is doing now."""

    def finish(self, cell: str) -> None: ...


class Task:
    def __init__(self, cell: str, progress: Progress, cancellation: Cancellation) -> None:
        self.cell = cell
        self.cancellation = cancellation
        self.timings: dict[str, float] = collections.defaultdict(float)
        self._progress = progress
        self._log = Excerpt(4 << 20, 2 << 20)
        self.phase: str | None = None
        self._since = time.monotonic()

    def log(self, line: str) -> None:
        self._log.add(line.encode(errors="backslashreplace") + b"\n")

    def say(self, text: str) -> None:
        self.log(text)
        self.announce(text)

    def announce(self, text: str) -> None:
        self._progress.announce(self.cell, text)

    def show(self, detail: str) -> None:
        self._progress.show(self.cell, self.phase or "", detail)

    def enter(self, phase: str | None) -> None:
        """Close the current phase, adding up its time, and start the next."""
        now = time.monotonic()
        if self.phase:
            self.timings[self.phase] = round(self.timings[self.phase] + now - self._since, 3)
        self.phase, self._since = phase, now
        if phase:
            self.show("")
        else:
            self._progress.finish(self.cell)

    def log_text(self) -> str:
        return self._log.text()

    def waiter(self, reason: str) -> Callable[[], None]:
        """Something to call while another process holds what this one needs. It says so once."""
        said = False

        def wait() -> None:
            nonlocal said
            if not said:
                said = True
                self.enter("wait")
                self.say(reason)
            self.cancellation.sleep(0.1)

        return wait

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Try again after trouble that may pass. Tests never come through here."""
        for pause in RETRY_PAUSES:
            try:
                return attempt()
            except CellError as error:
                if not _TRANSIENT.search(str(error)):
                    raise
                self.say(f"trying again in {pause:g} s: {str(error).splitlines()[0]}")
                self.cancellation.sleep(pause)
        return attempt()

    def interruptible(self, produce: Callable[[], Iterable[T]]) -> Iterator[T]:
        """Follow a stream that cannot itself be interrupted, and leave it behind on cancellation."""
        items: queue.SimpleQueue[list[T] | Exception] = queue.SimpleQueue()

        def pump() -> None:
            try:
                for item in produce():
                    items.put([item])
                items.put([])
            except Exception as error:
                items.put(error)

        threading.Thread(target=pump, daemon=True).start()
        while True:
            self.cancellation.check()
            with contextlib.suppress(queue.Empty):
                item = items.get(timeout=0.1)
                if isinstance(item, Exception):
                    raise item
                if not item:
                    return
                yield item[0]
