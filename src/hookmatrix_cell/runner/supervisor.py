"""Run workers until every case has an outcome, and hold each to its time limits."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import re
import signal
import sys
import time
from pathlib import Path

from hookmatrix_cell.protocol import events
from hookmatrix_cell.protocol.excerpt import Excerpt
from hookmatrix_cell.protocol.job import Job
from hookmatrix_cell.protocol.outcomes import Kind, Outcome
from hookmatrix_cell.runner.process import Worker

_LOG_HEAD, _LOG_TAIL = 2 << 20, 1 << 20
_CASE_HEAD, _CASE_TAIL = 4 << 10, 12 << 10
_SHUTDOWN_SECONDS = 60
_PYTEST_TROUBLE = {2: "was interrupted", 3: "had an internal error", 4: "could not start"}
_CRASHED = events.CaseJudged(outcome=Outcome.CRASH, kind=Kind.CRASHES)
_NO_FAILURE = (0, 5)
"""pytest's exit statuses for "all passed" and "nothing collected"."""


class Supervisor:
    """Exits with 0 if all went as expected, 1 after an unexpected outcome, and 3 after a problem of the cell."""

    def __init__(self, job_path: Path) -> None:
        self.job_path = job_path
        self.job = Job.read(job_path)
        self.deadline = time.monotonic() + self.job.cell_timeout
        self.log = Excerpt(_LOG_HEAD, _LOG_TAIL)
        self.output = Excerpt(_CASE_HEAD, _CASE_TAIL)
        self.collected: events.Collected | None = None
        self.outcomes: dict[str, Outcome] = {}
        self.had_problem = False
        self.case: events.CaseStarted | None = None
        self.case_began = 0.0
        self.if_crashed = _CRASHED

    def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: sys.exit(128 + number))
        try:
            while self._run_worker() and self._remaining():
                pass
        finally:
            with contextlib.suppress(OSError):
                self._print(self.log.after_head())
        remaining = self._remaining()
        if remaining and not self._any_failed() and not self.had_problem:
            self._problem(f"pytest ended before {len(remaining)} of the cases had run, the first being {remaining[0]}")
        status = 3 if self.had_problem else int(self._any_failed())
        self._emit(events.Done(status=status))
        return status

    def _remaining(self) -> list[str]:
        if self.collected is None:
            return []
        return [case for case in self.collected.labels if case not in self.outcomes]

    def _any_failed(self) -> bool:
        return any(outcome.unexpected for outcome in self.outcomes.values())

    def _run_worker(self) -> bool:
        """Follow one worker to its end. Return True if a case took it down, so that another should go on."""
        oom_kills = _oom_kills()
        worker = Worker(self.job_path, self.job, self.outcomes, self._on_output)
        # Importing and collecting have only the cell's limit.
        step_deadline = math.inf
        reported = None
        try:
            while worker.status is None:
                event = worker.receive()
                if isinstance(event, events.Collected) and self._ids_changed(event):
                    return False
                if isinstance(event, events.Done):
                    reported = event.status
                if event is not None:
                    self._on_event(event)
                if isinstance(event, events.CaseStarted):
                    step_deadline = time.monotonic() + self.job.case_timeout
                elif type(event) in (events.CaseJudged, events.Done):
                    step_deadline = time.monotonic() + max(self.job.case_timeout, _SHUTDOWN_SECONDS)
                if time.monotonic() > min(self.deadline, step_deadline):
                    worker.dump_stack()
                    return self._after_timeout()
        finally:
            worker.end()
        return self._after_exit(worker.status, reported, out_of_memory=_oom_kills() > oom_kills)

    def _ids_changed(self, collected: events.Collected) -> bool:
        """A later worker skips finished cases by id. With other ids it would run them again, and crash again."""
        if self.collected is None or self.collected.digest == collected.digest:
            return False
        self._problem(
            "the cases' ids changed when pytest started again after a crash or a timeout, so the rest cannot be told "
            "from those that ran; give parameters ids that are the same in every process"
        )
        return True

    def _after_timeout(self) -> bool:
        in_case = self.case is not None
        if time.monotonic() > self.deadline:
            if in_case:
                self._finish(events.CaseJudged(outcome=Outcome.TIMEOUT, reason="the cell's time ran out"))
            limit = self.job.cell_timeout
            self._problem(f"the cell passed its time limit of {limit:g} s; raise it with --cell-timeout")
            return False
        if in_case:
            self._finish(
                events.CaseJudged(outcome=Outcome.TIMEOUT, reason=f"no end within {self.job.case_timeout:g} s")
            )
        else:
            self._problem("the test process hung outside any case; its stack is in the log")
        return in_case

    def _after_exit(self, status: int, reported: int | None, *, out_of_memory: bool) -> bool:
        died = _describe_exit(status, out_of_memory)
        if self.case and reported is None:
            self._finish(self._crash(status, died))
            return True
        if self.case:
            self._finish(events.CaseJudged(outcome=Outcome.ERROR, reason="pytest was stopped during this case"))
        if self.had_problem:
            return False
        if status != reported:
            self._problem(f"{died} {self._moment()}", self.output.text())
        elif status in _PYTEST_TROUBLE:
            self._problem(f"pytest {_PYTEST_TROUBLE[status]}", self.output.text())
        elif status not in _NO_FAILURE and not self._any_failed():
            self._problem(f"pytest exited with {status} although no case failed", self.output.text())
        return False

    def _crash(self, status: int, died: str) -> events.CaseJudged:
        verdict = self.if_crashed
        observation = None
        if status < 0:
            observation = {"kind": Kind.CRASHES, **(verdict.observation or {}), "signal": _signal_name(-status)}
        if verdict.reason:
            return dataclasses.replace(verdict, observation=observation, traceback=died)
        return dataclasses.replace(verdict, observation=observation, reason=died)

    def _moment(self) -> str:
        if not self.outcomes:
            return "before any case"
        if self._remaining():
            return "outside any case"
        return "at its end"

    def _on_event(self, event: events.Event) -> None:
        first_worker = self.collected is None
        match event:
            case events.CaseEnded():
                # A hunt's finding, or a file that cannot be collected, which every worker reports.
                if event.label not in self.outcomes:
                    self._record(event)
            case events.CaseStarted():
                self.case = event
                self.case_began = time.monotonic()
                self.if_crashed = _CRASHED
                self.output = Excerpt(_CASE_HEAD, _CASE_TAIL)
            case events.IfCrashed():
                self.if_crashed = event
            case events.CaseJudged():
                self._finish(event)
            case events.Progress():
                self._emit(event)
            case events.Problem():
                self.had_problem = True
                self._emit(dataclasses.replace(event, output=self.output.text()))
            case events.Environment() | events.Ready() if first_worker:
                self._emit(event)
            case events.Collected() if first_worker:
                self.collected = event
                self._emit(event)

    def _finish(self, judged: events.CaseJudged) -> None:
        assert self.case
        ended = events.CaseEnded(
            **vars(self.case),
            **vars(judged),
            duration=round(time.monotonic() - self.case_began, 4),
            output=self.output.text() if judged.outcome.unexpected else None,
        )
        self.case = None
        self.output = Excerpt(_CASE_HEAD, _CASE_TAIL)
        self._record(ended)

    def _record(self, case: events.CaseEnded) -> None:
        if case.label in self.outcomes:
            self._problem(f"two cases are both named {case.label}; give each its own id")
        self.outcomes[case.label] = case.outcome
        self._emit(case)

    def _problem(self, message: str, output: str = "") -> None:
        self.had_problem = True
        self._emit(events.Problem(message=message, output=output))

    def _on_output(self, data: bytes) -> None:
        self.output.add(data)
        self._print(self.log.add(data))

    def _print(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    def _emit(self, event: events.Event) -> None:
        if self.job.events:
            print(events.PREFIX + events.dumps(event), file=sys.stderr, flush=True)
        elif isinstance(event, events.Problem):
            print(event.message, file=sys.stderr, flush=True)


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in signal.Signals.__members__.values() else f"signal {number}"


def _describe_exit(status: int, out_of_memory: bool) -> str:
    if status == -signal.SIGKILL and out_of_memory:
        return "the test process ran out of memory and was killed"
    return "the test process " + (f"died of {_signal_name(-status)}" if status < 0 else f"exited with {status}")


def _oom_kills() -> int:
    """How many processes of this control group the kernel has killed for memory, under cgroups v2 or v1."""
    for path in ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"):
        with contextlib.suppress(OSError):
            if match := re.search(r"^oom_kill (\d+)", Path(path).read_text(), re.MULTILINE):
                return int(match[1])
    return 0
