"""Follow one worker, hold it to its time limits, and replace it when a case takes it down."""

from __future__ import annotations

import dataclasses
import json
import math
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path

from hookmatrix_cell.isolation.process import Interpreter, Process, name_of_death
from hookmatrix_cell.protocol import events, machine
from hookmatrix_cell.protocol.excerpt import Excerpt
from hookmatrix_cell.protocol.expectations import WITHOUT_HOOKS
from hookmatrix_cell.protocol.job import DEADLY_CONTROLS, SECOND_RUNS, USUAL_ORDER, Job
from hookmatrix_cell.protocol.outcomes import Kind, Outcome
from hookmatrix_cell.runner.launch import WORKER, worker_environment
from hookmatrix_cell.runner.record import Record
from hookmatrix_cell.verdicts.repeating import is_repeat

_CASE_HEAD, _CASE_TAIL = 4 << 10, 12 << 10
_LONGEST_LINE = 64 << 10
_SHUTDOWN_SECONDS = 60
_NAP_SECONDS = 0.02
"""Several quick cases end in this time. Waking for each would slow the worker by a tenth."""
_PYTEST_TROUBLE = {2: "was interrupted", 3: "had an internal error", 4: "could not start"}
_CRASHED = events.CaseJudged(outcome=Outcome.CRASH, kind=Kind.CRASHES)
_NO_FAILURE = (0, 5)
"""pytest's exit statuses for "all passed" and "nothing collected"."""


class Lane:
    """One worker at a time. A cell that shares its cases out has several lanes, each in a thread."""

    def __init__(
        self,
        job_path: Path,
        job: Job,
        record: Record,
        deadline: float,
        stopping: threading.Event,
        on_collected: Callable[[], None] | None,
    ) -> None:
        self.job_path = job_path
        self.job = job
        self.record = record
        self.deadline = deadline
        self.stopping = stopping
        self.on_collected = on_collected
        self.output = Excerpt(_CASE_HEAD, _CASE_TAIL)
        self.unended_line = b""
        self.case: events.CaseStarted | None = None
        self.case_began = 0.0
        self.to_give: list[str] = []
        """The cases that a worker was given and did not finish."""
        self.given: list[str] = []
        """The cases that the present worker has been given."""
        self.first_runs: dict[str, events.CaseEnded] = {}
        """By label, the hook cases that took a worker down, and that the next is to run once more."""
        self.withdrawn: dict[str, events.Withdrawn] = {}
        """By label, the cases that went first and are to run again in their usual place."""

    def run(self) -> None:
        try:
            while self._run_worker() and self._has_cases_left():
                pass
        finally:
            for case in self.first_runs.values():
                self.record.add_case(case)

    def _has_cases_left(self) -> bool:
        if not self.job.shares_cases:
            return bool(self.record.remaining())
        return bool(self.to_give or self.record.batches_left)

    def _run_worker(self) -> bool:
        """Follow one worker to its end. Return True if another should go on, as after a case took it down."""
        variables = worker_environment(self.job) | {DEADLY_CONTROLS: " ".join(self.record.deadly_controls)}
        variables[SECOND_RUNS] = json.dumps(list(self.first_runs))
        variables[USUAL_ORDER] = "yes" if self.withdrawn else ""
        worker = Process(Interpreter(arguments=[WORKER, str(self.job_path)], variables=variables), self._on_output)
        try:
            worker.send(self.record.finished())
            return self._follow(worker)
        finally:
            worker.close()
            self.record.add_output(self.unended_line)
            self.unended_line = b""
            finished = self.record.finished()
            self.to_give[:0] = [case for case in self.given if case not in finished]
            self.given = []

    def _follow(self, worker: Process) -> bool:
        kills_before = machine.out_of_memory_kills()
        # Importing and collecting have only the cell's limit.
        step_deadline = math.inf
        reported = None
        withdrawn_before = len(self.withdrawn)
        while worker.status is None:
            received = [events.loads(message) for message in worker.receive()]
            # The worker sends nothing after an event that it waits for.
            if received and not events.is_routine(received[-1]):
                worker.send(self._next_cases() if isinstance(received[-1], events.Next) else None)
            for event in received:
                if isinstance(event, events.Collected) and self._ids_changed(event):
                    return False
                if isinstance(event, events.Done):
                    reported = event.status
                self._on_event(event)
                if isinstance(event, events.CaseStarted | events.Rerun):
                    step_deadline = time.monotonic() + self.job.case_timeout
                elif type(event) in (events.CaseJudged, events.Done):
                    step_deadline = time.monotonic() + max(self.job.case_timeout, _SHUTDOWN_SECONDS)
            self.record.send_if_due()
            if self.stopping.is_set() or self._comes_too_late():
                return False
            if worker.status is None and time.monotonic() > min(self.deadline, step_deadline):
                worker.dump_stack()
                return self._after_timeout(is_hook_case=worker.note() is not None)
            if self.record.has_many_cases and received and events.is_routine(received[-1]):
                time.sleep(_NAP_SECONDS)
        if_crashed = events.loads(worker.note() or events.dumps(_CRASHED))
        assert isinstance(if_crashed, events.CaseJudged)
        worker.close()  # this passes its last output on
        if len(self.withdrawn) > withdrawn_before and self.case is None:
            return not self.record.problems
        out_of_memory = machine.out_of_memory_kills() > kills_before
        return self._after_exit(worker.status, reported, if_crashed, out_of_memory=out_of_memory)

    def _comes_too_late(self) -> bool:
        """Whether this is a further worker, which is still starting when the others have taken every case."""
        return self.on_collected is None and not self.given and not self._has_cases_left()

    def _next_cases(self) -> list[str]:
        portion = self.to_give or self.record.take_cases()
        self.to_give = []
        self.given += portion
        return portion

    def _ids_changed(self, collected: events.Collected) -> bool:
        """Workers tell cases by id. With other ids a later one would run finished cases again, and crash again."""
        if self.record.collected is None or self.record.collected.digest == collected.digest:
            return False
        self.record.add_problem(
            "the cases' ids changed when pytest started again, after a crash or a timeout or as another worker, so the "
            "rest cannot be told from those that ran; give parameters ids that are the same in every process"
        )
        return True

    def _after_timeout(self, *, is_hook_case: bool) -> bool:
        in_case = self.case is not None
        if time.monotonic() > self.deadline:
            if in_case:
                self._finish(events.CaseJudged(outcome=Outcome.TIMEOUT, reason="the cell's time ran out"))
            limit = self.job.cell_timeout
            self.record.add_problem(f"the cell passed its time limit of {limit:g} s; raise it with --cell-timeout")
            return False
        if in_case:
            reason = f"no end within {self.job.case_timeout:g} s"
            self._finish(events.CaseJudged(outcome=Outcome.TIMEOUT, reason=reason), once_more=is_hook_case)
        else:
            self.record.add_problem("the test process hung outside any case; its stack is in the log")
        return in_case

    def _after_exit(
        self, status: int, reported: int | None, if_crashed: events.CaseJudged, *, out_of_memory: bool
    ) -> bool:
        died = _describe_exit(status, out_of_memory)
        if self.case and reported is None and if_crashed.repeated is not None:
            self._finish(if_crashed)  # it died in the second run, and the verdict of the first stands
            return True
        if self.case and reported is None:
            if if_crashed.failed_control:
                self.record.add_deadly_control(if_crashed.failed_control)
            is_hook_case = isinstance(if_crashed, events.IfCrashed)
            self._finish(self._crash(if_crashed, status, died), once_more=is_hook_case)
            return True
        if self.case:
            self._finish(events.CaseJudged(outcome=Outcome.ERROR, reason="pytest was stopped during this case"))
        if self.record.problems:
            return False
        if status != reported:
            self.record.add_problem(f"{died} {self._moment()}", self.output.text())
        elif status in _PYTEST_TROUBLE:
            self.record.add_problem(f"pytest {_PYTEST_TROUBLE[status]}", self.output.text())
        elif status not in _NO_FAILURE and not self.record.any_failed():
            self.record.add_problem(f"pytest exited with {status} although no case failed", self.output.text())
        return False

    def _crash(self, verdict: events.CaseJudged, status: int, died: str) -> events.CaseJudged:
        observation = None
        if status < 0:
            observation = {"kind": Kind.CRASHES, **(verdict.observation or {}), "signal": name_of_death(status)}
        if verdict.reason:
            return dataclasses.replace(verdict, observation=observation, traceback=died)
        return dataclasses.replace(verdict, observation=observation, reason=died)

    def _moment(self) -> str:
        if not self.record.finished():
            return "before any case"
        if self.record.remaining():
            return "outside any case"
        return "at its end"

    def _on_event(self, event: events.Event) -> None:
        first_worker = self.record.collected is None
        match event:
            case events.CaseEnded():
                self.record.add_case_once(event)
            case events.CaseStarted():
                self.case = event
                self.case_began = time.monotonic()
            case events.CaseJudged():
                self._finish(event)
            case events.Withdrawn():
                self.case = None
                self.withdrawn[event.label] = event
                self.record.emit(event)
            case events.Progress() | events.Watched():
                self.record.emit(event)
            case events.Problem():
                self.record.add_problem(event.message, self.output.text())
            case events.Environment() | events.Ready() if first_worker:
                self.record.emit(event)
            case events.Collected() if first_worker:
                self.record.set_collected(event, first=self.job.failed_before)
                if self.on_collected and not self.record.problems:
                    self.on_collected()

    def _finish(self, judged: events.CaseJudged, *, once_more: bool = False) -> None:
        assert self.case
        fields = vars(self.case) | vars(judged)
        fields["duration"] = round(judged.duration or time.monotonic() - self.case_began, 4)
        if judged.outcome.unexpected:
            fields["output"] = self.output.text()
            self.output = Excerpt(_CASE_HEAD, _CASE_TAIL)
        withdrawn = self.withdrawn.get(self.case.label)
        if withdrawn and withdrawn.failure:
            fields["retries"] += 1
        self.case = None
        case = events.CaseEnded(**fields)
        if case.label in self.first_runs:
            self.record.add_case(_of_both_runs(self.first_runs.pop(case.label), case))
        elif once_more:
            self.first_runs[case.label] = case
        else:
            self.record.add_case(case)

    def _on_output(self, data: bytes) -> None:
        by_case = data.split(events.START_OF_CASE)
        if len(by_case) > 1:
            self.output = Excerpt(_CASE_HEAD, _CASE_TAIL)
        self.output.add(by_case[-1])
        data = self.unended_line + b"".join(by_case)
        end = len(data)
        # Workers share the log, so each writes whole lines.
        if self.job.shares_cases and end < _LONGEST_LINE:
            end = data.rfind(b"\n") + 1
        self.unended_line = data[end:]
        self.record.add_output(data[:end])


def _of_both_runs(first: events.CaseEnded, second: events.CaseEnded) -> events.CaseEnded:
    """The first outcome stands, unless the same crash came again, and then also without hooks."""
    repeated = is_repeat(first, second)
    if not repeated or second.failed_control != WITHOUT_HOOKS:
        return dataclasses.replace(first, repeated=repeated)
    if second.outcome.unexpected:
        return dataclasses.replace(second, repeated=True)
    return second


def _describe_exit(status: int, out_of_memory: bool) -> str:
    if status == -signal.SIGKILL and out_of_memory:
        return "the test process ran out of memory and was killed"
    return "the test process " + (f"died of {name_of_death(status)}" if status < 0 else f"exited with {status}")
