"""Stop everything that a run has started, on Ctrl-C, SIGTERM or SIGHUP."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import TypeVar

from hookmatrix.errors import InterruptError

T = TypeVar("T")

STOP_SECONDS = 3.0
"""How long cancelled work has to end, before the process goes on without it."""
POLL_SECONDS = 0.1


class Cancellation:
    def __init__(self) -> None:
        self._event = threading.Event()
        self._actions: list[Callable[[], object]] = []
        self._requested_at: float | None = None

    @property
    def requested(self) -> bool:
        return self._requested_at is not None

    @property
    def seconds_since_request(self) -> float:
        if self._requested_at is None:
            return 0.0
        return time.monotonic() - self._requested_at

    def request(self) -> None:
        if self.requested:
            return
        self._requested_at = time.monotonic()
        self._event.set()
        for action in tuple(self._actions):
            in_background(action)

    def check(self) -> None:
        if self.requested:
            raise InterruptError

    def sleep(self, seconds: float) -> None:
        self._event.wait(seconds)
        self.check()

    def wait_for(self, work: Callable[[], T], grace: float = STOP_SECONDS) -> T:
        """Do work that may block, as on a silent engine. Give it up `grace` seconds after a request."""
        future = in_background(work)
        while not wait([future], POLL_SECONDS).done:
            if self.seconds_since_request > grace:
                raise InterruptError
        return future.result()

    @contextlib.contextmanager
    def calling(self, action: Callable[[], object]) -> Iterator[None]:
        """Have a cancellation call `action`, which should make the work inside the block end."""
        self._actions.append(action)
        try:
            if self.requested:
                action()
            yield
        finally:
            self._actions.remove(action)

    @contextlib.contextmanager
    def on_signals(self) -> Iterator[None]:
        earlier = {number: signal.signal(number, lambda *_: self.request()) for number in stop_signals()}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                # Once the run is ending, a second Ctrl-C must not cut its last reports short.
                if not self.requested:
                    signal.signal(number, handler)


def stop_signals() -> list[signal.Signals]:
    """A signal that the caller ignores, as nohup does SIGHUP, stays ignored."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


def in_background(work: Callable[[], T]) -> Future[T]:
    """Like a thread pool's `submit`, but the process can exit while the work is still blocked."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
