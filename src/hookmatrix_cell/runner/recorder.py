"""Turn pytest's reports into one event for each case."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Generator

import pytest

from hookmatrix_cell.protocol import events
from hookmatrix_cell.protocol.excerpt import shorten
from hookmatrix_cell.protocol.outcomes import Outcome, Verdict
from hookmatrix_cell.runner.channel import Send
from hookmatrix_cell.runner.selection import identify
from hookmatrix_cell.runner.sources import sources_of

_REASON_SIZE = 2_000
_TRACEBACK_SIZE = 16_000


class Recorder:
    """A pytest plugin."""

    def __init__(self, send: Send) -> None:
        self.send = send
        self.reports: list[pytest.TestReport] = []
        self.attempts = 0

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.passed:
            return
        name = report.nodeid or "(suite)"
        verdict = Verdict(outcome=Outcome.ERROR if report.failed else Outcome.SKIPPED, reason=_reason(report))
        self.send(events.CaseEnded(id=name, nodeid=name, topic=name, **vars(_as_event(verdict, report))))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        file, line, _ = item.location
        if line is not None:
            line += 1  # pytest counts from 0
        self.reports = []
        self.attempts = 0
        source = sources_of(item)
        self.send(events.CaseStarted(**vars(identify(item)), nodeid=item.nodeid, file=file, line=line, source=source))
        began = _now()
        result = yield
        judged = _as_event(*_judge(self.reports))
        self.send(dataclasses.replace(judged, retries=max(self.attempts - 1, 0), duration=_now() - began))
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """Plugins that retry a test set it up again, whether or not they report each attempt."""
        self.attempts += 1

    @pytest.hookimpl(optionalhook=True)
    def pytest_hookmatrix_if_crashed(self, verdict: Verdict) -> None:
        self.send(events.IfCrashed(**vars(verdict)))

    @pytest.hookimpl(optionalhook=True)
    def pytest_hookmatrix_rerun(self) -> None:
        self.send(events.Rerun())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)


def _now() -> float:
    """By a clock that libraries which freeze time for tests leave alone."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def _judge(reports: list[pytest.TestReport]) -> tuple[Verdict, pytest.TestReport | None]:
    """One verdict from the reports of set-up, call, subtests and tear-down. A failure in any of them stands."""
    for report in reports:
        if report.outcome not in ("passed", "skipped"):  # also "rerun", from plugins that retry
            verdict = _verdict(report)
            if verdict is None or not verdict.outcome.unexpected:
                verdict = Verdict(outcome=Outcome.FAIL if report.when == "call" else Outcome.ERROR)
            return dataclasses.replace(verdict, reason=verdict.reason or _reason(report)), report
    # Subtests report before their test does, so the last report of the call is the test's own.
    for report in reversed([report for report in reports if report.when != "teardown"]):
        if verdict := _verdict(report):
            return verdict, None
        if report.skipped:
            return Verdict(outcome=Outcome.SKIPPED, reason=_reason(report)), None
        if report.when == "call":
            return Verdict(outcome=Outcome.PASS), None
    return Verdict(outcome=Outcome.SKIPPED, reason="pytest did not call the test"), None


def _verdict(report: pytest.TestReport) -> Verdict | None:
    return getattr(report, "hookmatrix_verdict", None)


def _reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    if hasattr(report, "wasxfail"):
        return f"xfail: {report.wasxfail}".removesuffix(": ")
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    if isinstance(report.longrepr, str):  # a plugin's own words, such as the watcher's finding
        return report.longrepr
    if crash := getattr(report.longrepr, "reprcrash", None):
        return str(crash.message)
    lines = report.longreprtext.strip().splitlines() or [""]
    errors = [line[1:].strip() for line in lines if line.startswith("E ")]
    return (errors or lines)[-1]


def _as_event(verdict: Verdict, report: pytest.TestReport | pytest.CollectReport | None) -> events.CaseJudged:
    reason = verdict.reason and shorten(verdict.reason, _REASON_SIZE)
    traceback = verdict.traceback
    if report is not None and verdict.outcome.unexpected:
        traceback = report.longreprtext
    traceback = traceback and shorten(traceback, _TRACEBACK_SIZE)
    return events.CaseJudged(**vars(dataclasses.replace(verdict, reason=reason, traceback=traceback)))
