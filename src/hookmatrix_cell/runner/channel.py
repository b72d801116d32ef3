"""A worker's end of the line to its supervisor."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from hookmatrix_cell.isolation.child import Parent
from hookmatrix_cell.protocol import events

Send = Callable[[events.Event], None]


class Channel:
    """An event that is not routine waits for its answer, which keeps it in step with the output."""

    def __init__(self) -> None:
        self._supervisor = Parent.connect()
        self._output = os.dup(1)  # a test may redirect the original
        self._process = os.getpid()
        self._sending = threading.Lock()
        self.finished: set[str] = self._supervisor.receive()
        """The labels of the cases that earlier workers have run."""

    def send(self, event: events.Event) -> None:
        if os.getpid() != self._process:
            if isinstance(event, events.IfCrashed):
                return
            # A test forked, and its child ran on into pytest. The parent may be waiting for the child's status.
            os._exit(_exit_status(event))
        if isinstance(event, events.IfCrashed):
            self._supervisor.leave_note(events.dumps(event))
            return
        self._exchange(event)

    def next_cases(self) -> list[str]:
        """The labels of the next cases to run. Empty if no case is left."""
        return list(self._exchange(events.Next()))

    def _exchange(self, event: events.Event) -> Any:
        with self._sending:
            if type(event) is events.CaseStarted:
                self._supervisor.leave_note(None)
                os.write(self._output, events.START_OF_CASE)
            self._supervisor.send(events.dumps(event))
            return None if events.is_routine(event) else self._supervisor.receive()


def _exit_status(event: events.Event) -> int:
    """What plain pytest would exit with, as far as this event shows."""
    if isinstance(event, events.CaseJudged):
        return int(event.outcome.unexpected)
    if isinstance(event, events.Done):
        return event.status
    return int(isinstance(event, events.Problem))


def print_problems(event: events.Event) -> None:
    """Stands in for the channel when the user has the terminal."""
    if isinstance(event, events.Problem):
        print(event.message, file=sys.stderr)
