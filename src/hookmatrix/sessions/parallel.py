"""Under `nox -j`, make the cells' processes end with the one that started them."""

from __future__ import annotations

import os
import signal
import threading
import time

from hookmatrix.errors import ExitCode
from hookmatrix.run.identity import RunId
from hookmatrix.sessions.ending import print_results_at_exit
from hookmatrix.system.cancellation import POLL_SECONDS, STOP_SECONDS, Cancellation, in_background, stop_signals


def look_after_children(run: RunId) -> None:
    """For the first process, which runs no session. nox stops its children on Ctrl-C, but on no other signal."""

    def interrupt(*_: object) -> None:
        for number in stop_signals():
            signal.signal(number, signal.SIG_IGN)
        # nox misses a child that is just starting, and would wait for its whole cell. It ends once we are gone.
        last_resort = threading.Timer(STOP_SECONDS, os._exit, [ExitCode.INTERRUPTED])
        last_resort.daemon = True
        last_resort.start()
        raise KeyboardInterrupt

    for number in stop_signals():
        signal.signal(number, interrupt)
    print_results_at_exit(run)


def end_with_parent(parent: int, cancellation: Cancellation) -> None:
    """For a child. It has a session of its own, so nothing else would tell it that nox was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(POLL_SECONDS)
        cancellation.request()

    in_background(watch)
