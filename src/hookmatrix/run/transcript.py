"""Gather a running cell's events, and hold them against its exit status."""

from __future__ import annotations

import collections
import hashlib
import signal
from typing import Any

from hookmatrix.engines.base import Exit
from hookmatrix.reports import wording
from hookmatrix.reports.masking import with_masked_output
from hookmatrix.results.codec import adapter
from hookmatrix.results.model import CaseResult, CauseRecord, Status, status_of
from hookmatrix.system.redaction import redact_output
from hookmatrix.system.task import Task
from hookmatrix_cell.protocol import events

_MOST_ANNOUNCED = 20


class Transcript:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.fields: dict[str, Any] = {}
        """The fields of the result that the cell reports: the evidence of what ran."""
        self.cases: list[CaseResult] = []
        self.problems: list[str] = []
        self.problem_output = ""
        self.ready = False
        self._status: int | None = None
        self._other_lines: collections.deque[str] = collections.deque(maxlen=10)
        self._failures = 0
        self._announced: set[str] = set()

    def on_error_line(self, line: str) -> None:
        """Take a line of the cell's standard error, which is an event or else comes from the cell's start-up."""
        before, found, text = line.partition(events.PREFIX)
        if before:
            self._other_lines.append(redact_output(before)[:500])
            self.task.log(before)
        if found:
            try:
                self._on_event(events.loads(text))
            except ValueError as error:
                self.problems.append(f"the cell sent an event that cannot be read: {str(error).splitlines()[0]}")

    def _on_event(self, event: events.Event) -> None:
        match event:
            case events.Environment():
                self.task.enter("import")
                self.fields |= vars(event)
            case events.Ready():
                self.task.enter("tests")
                self.task.log(f"{event.location} computed on {event.device}")
                self.fields.update(framework_version=event.version, computed_on=event.device)
                self.fields.update(device_name=event.device_name, modes_not_run=event.modes_not_run)
                if event.driver:  # else the host's reading stands
                    self.fields["driver"] = event.driver
                self.ready = True
            case events.Collected():
                self.fields.update(collected=_storable(event.labels), collected_total=event.total)
                self.fields.update(collected_hash=event.digest, partial=event.narrowed)
            case events.CaseEnded():
                self._keep_cause(event)
                keys = {"source": self._keep_code(event.source), "calls": self._keep_code(event.calls)}
                self._on_case(adapter(CaseResult).validate_python(_storable(vars(event) | keys)))
            case events.Withdrawn() if event.failure:
                self._announce(
                    f"fails when it runs first, and will run again in its place: {event.label}", event.failure
                )
            case events.Watched():
                self.fields["hooks_watched"] = self.fields.get("hooks_watched", 0) + event.hooks
            case events.Progress():
                self.task.show(event.text)
            case events.Problem():
                self.problems.append(redact_output(event.message))
                self.problem_output += redact_output(event.output)
            case events.Done():
                self._status = event.status

    def _keep_cause(self, event: events.CaseEnded) -> None:
        if event.cause:
            record = adapter(CauseRecord).validate_python(event.cause_record)
            # A new dictionary each time, since another thread may be writing out the old one.
            self.fields["causes"] = self.fields.get("causes", {}) | {event.cause: record}

    def _keep_code(self, texts: list[str] | None) -> list[str]:
        """Store each text once, and return their keys."""
        by_key = {hashlib.sha256(text.encode()).hexdigest()[:10]: text for text in _storable(texts or [])}
        known = self.fields.get("sources", {})
        if not by_key.keys() <= known.keys():
            self.fields["sources"] = known | by_key
        return list(by_key)

    def _on_case(self, case: CaseResult) -> None:
        self.cases.append(with_masked_output(case))
        self._failures += case.outcome.unexpected
        if case.outcome.unexpected and case.failed_control:
            self._announce(f"{wording.what_fails(case)} fails without any hook", None)
        elif case.outcome.unexpected:
            self._announce(f"{case.outcome.value}: {case.label}", case.reason)
        failures = f", {self._failures} unexpected" if self._failures else ""
        self.task.show(f"{len(self.cases)}/{len(self.fields.get('collected', ()))}{failures}: {case.label}")

    def _announce(self, title: str, reason: str | None) -> None:
        """Print a failure as it comes, on one line. The run's end has the details."""
        if title in self._announced:
            return
        self._announced.add(title)
        if len(self._announced) <= _MOST_ANNOUNCED:
            first_line = redact_output(reason or "").partition("\n")[0]
            self.task.announce(wording.value(f"{title}: {first_line}" if first_line else title, 300))
        elif len(self._announced) == _MOST_ANNOUNCED + 1:
            self.task.announce("further failures are only counted, until the cell ends")

    def cases_in_order(self) -> list[CaseResult]:
        """As they were collected, whichever worker ended first. What was never collected comes before them."""
        places = {label: place for place, label in enumerate(self.fields.get("collected", ()))}
        return sorted(self.cases, key=lambda case: places.get(case.label, -1))

    def conclude(self, end: Exit) -> tuple[Status, str | None]:
        if self.problems:
            lines = list(self.problems)
            if not lines[0].startswith("the preflight"):  # its message has the cause already
                lines += [line[:500] for line in self.problem_output.strip().splitlines()[-8:]]
            return Status.ERROR, "\n".join(lines)
        if self._status is None:
            return Status.ERROR, "\n".join([_describe(end), *self._other_lines])
        status, reason = status_of(self.cases)
        if not end.status == self._status == int(status is Status.FAILED):
            return Status.ERROR, f"the exit status, {end.status}, does not agree with the results; see the log"
        return status, reason


def _describe(end: Exit) -> str:
    if end.out_of_memory:
        return "the cell ran out of memory and was killed; raise `limits: {memory: ...}` in the matrix"
    if end.status - 128 in signal.Signals.__members__.values():
        return f"the cell was killed by {signal.Signals(end.status - 128).name} before it had finished"
    return f"the cell exited with status {end.status} without reporting its results"


def _storable(value: Any) -> Any:
    """Without lone surrogates, which no UTF-8 file can hold."""
    if isinstance(value, str) and not value.isascii():
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, list):
        return [_storable(item) for item in value]
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    return value
