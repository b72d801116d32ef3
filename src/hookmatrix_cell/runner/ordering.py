"""Run first what failed last time, without letting that order decide an outcome."""

from __future__ import annotations

import pytest

from hookmatrix_cell.protocol import events
from hookmatrix_cell.protocol.job import Job, gist
from hookmatrix_cell.runner.channel import Send
from hookmatrix_cell.runner.selection import label_of


class FailedFirst:
    """A pytest plugin. It stands between the recorder and the supervisor.

    A user's test may fail only after another, for example one that leaves a global hook behind. Or it may need
    another. So out of its place, only the same failure as last time counts. Any other outcome is withdrawn, and a new
    worker then runs that test in its usual place.
    """

    def __init__(self, job: Job, send: Send) -> None:
        self.job = job
        self._send = send
        self._session: pytest.Session | None = None
        self._out_of_place: set[str] = set()
        self._running = ""
        self._withdrew = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        self._session = session
        usual = list(session.items)
        session.items.sort(key=lambda item: label_of(item) not in self.job.failed_before)
        if self.job.order_matters and session.items != usual:
            self._out_of_place = self.job.failed_before.keys() & map(label_of, usual)

    def send(self, event: events.Event) -> None:
        if isinstance(event, events.CaseStarted):
            self._running = event.label
        if type(event) is not events.CaseJudged or self._running not in self._out_of_place:
            self._send(event)
            return

        if not event.outcome.unexpected:
            self._withdraw(None)
        elif gist(event.reason) != self.job.failed_before[self._running]:
            self._withdraw(event.reason or event.outcome.value)
        else:
            self._send(event)
        self._out_of_place.remove(self._running)
        if self._session and self._withdrew and not self._out_of_place:
            self._session.shouldstop = "the other tests run in a new process, in their usual order"

    def _withdraw(self, failure: str | None) -> None:
        self._withdrew = True
        self._send(events.Withdrawn(label=self._running, failure=failure))
