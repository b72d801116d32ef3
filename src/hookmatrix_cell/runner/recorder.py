"""Turn pytest's reports into one event for each case."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Generator
from typing import Any

import pytest

from hookmatrix_cell.protocol.excerpt import shorten
from hookmatrix_cell.protocol.outcomes import Outcome, Verdict
from hookmatrix_cell.runner.selection import identify

_REASON_SIZE = 2_000
_TRACEBACK_SIZE = 16_000


class Recorder:
    """A pytest plugin."""

    def __init__(self, send: Callable[..., None]) -> None:
        self.send = send
        self.reports: list[pytest.TestReport] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            name = report.nodeid or "(suite)"
            verdict = Verdict(outcome=Outcome.ERROR if report.failed else Outcome.SKIPPED, reason=_reason(report))
            self.send("uncollected", id=name, mode=None, nodeid=name, topic=name, **_describe(verdict, report))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        file, line, _ = item.location
        place = {"nodeid": item.nodeid, "file": file, "line": None if line is None else line + 1}
        self.reports = []
        self.send("started", **dataclasses.asdict(identify(item)), **place)
        result = yield
        self.send("finished", **_describe(*_judge(self.reports)))
        return result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)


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
    if crash := getattr(report.longrepr, "reprcrash", None):
        return str(crash.message)
    lines = report.longreprtext.strip().splitlines() or [""]
    errors = [line[1:].strip() for line in lines if line.startswith("E ")]
    return (errors or lines)[-1]


def _describe(verdict: Verdict, report: pytest.TestReport | pytest.CollectReport | None) -> dict[str, Any]:
    fields = dataclasses.asdict(verdict)
    fields["reason"] = verdict.reason and shorten(verdict.reason, _REASON_SIZE)
    if report is not None and verdict.outcome.unexpected:
        fields["traceback"] = shorten(report.longreprtext, _TRACEBACK_SIZE)
    return fields
