"""A worker's end of the line to its supervisor."""

from __future__ import annotations

import json
import os
import socket
import sys
import threading
from collections.abc import Callable

from hookmatrix_cell.protocol import events
from hookmatrix_cell.runner.crash_note import CrashNote

Send = Callable[[events.Event], None]


class Channel:
    """An event that is not routine waits for its answer, which keeps it in step with the output."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._file = socket.socket(fileno=descriptor).makefile("rwb")
        self._output = os.dup(1)  # a test may redirect the original
        self._process = os.getpid()
        self._sending = threading.Lock()
        note_descriptor, finished = json.loads(self._file.readline())
        os.set_inheritable(note_descriptor, False)
        self._crash_note = CrashNote(note_descriptor)
        self.finished: set[str] = set(finished)
        """The labels of the cases that earlier workers have run."""

    def send(self, event: events.Event) -> None:
        if os.getpid() != self._process:
            if isinstance(event, events.IfCrashed):
                return
            # A test forked, and its child ran on into pytest. The parent may be waiting for the child's status.
            os._exit(_exit_status(event))
        if isinstance(event, events.IfCrashed):
            self._crash_note.write(event)
            return
        self._exchange(event)

    def next_cases(self) -> list[str]:
        """The labels of the next cases to run. Empty if no case is left."""
        return list(json.loads(self._exchange(events.Next())))

    def _exchange(self, event: events.Event) -> bytes:
        try:
            with self._sending:
                if type(event) is events.CaseStarted:
                    self._crash_note.write(None)
                    os.write(self._output, events.START_OF_CASE)
                self._file.write(events.dumps(event).encode() + b"\n")
                self._file.flush()
                answer = b"null" if events.is_routine(event) else self._file.readline()
        except OSError:
            answer = b""
        if not answer:
            os._exit(1)
        return answer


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
