"""Stop everything that a run has started, on Ctrl-C or SIGTERM."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

from hookmatrix.errors import InterruptError


class Cancellation:
    def __init__(self) -> None:
        self._event = threading.Event()
        self._actions: list[Callable[[], object]] = []

    @property
    def requested(self) -> bool:
        return self._event.is_set()

    def request(self) -> None:
        self._event.set()
        for action in tuple(self._actions):
            threading.Thread(target=action, daemon=True).start()

    def check(self) -> None:
        self.sleep(0)

    def sleep(self, seconds: float) -> None:
        if self._event.wait(seconds):
            raise InterruptError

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
        # A signal that the caller ignores, as nohup does SIGHUP, stays ignored.
        numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
        numbers = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        earlier = {number: signal.signal(number, lambda *_: self.request()) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
