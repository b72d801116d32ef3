"""Gather a running cell's events into its result, and hold them against its exit status."""

from __future__ import annotations

import collections
import dataclasses
import json
import signal
from typing import Any

from hookmatrix.engines.base import Exit
from hookmatrix.results.codec import adapter
from hookmatrix.results.model import CaseResult, CellResult, Status, judge
from hookmatrix.system.redaction import redact
from hookmatrix.system.task import Task
from hookmatrix_cell.protocol.job import EVENT_PREFIX


class Transcript:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.fields: dict[str, Any] = {}
        self.cases: list[CaseResult] = []
        self.problems: list[str] = []
        self.evidence = ""
        """The output that came with the problems."""
        self.status: int | None = None
        self._stray: collections.deque[str] = collections.deque(maxlen=10)
        self._failures = 0

    @property
    def ready(self) -> bool:
        return "framework_version" in self.fields

    def on_error_line(self, line: str) -> None:
        """Take a line of the cell's standard error, which is an event or else comes from the cell's start-up."""
        before, found, text = line.partition(EVENT_PREFIX)
        if before:
            self._stray.append(before[:500])
            self.task.log(before)
        if found:
            try:
                event = _cleaned(json.loads(text))
                self._on_event(event.pop("event"), event)
            except (ValueError, KeyError) as error:
                self.problems.append(f"the cell sent an event that cannot be read: {str(error).splitlines()[0]}")

    def _on_event(self, name: str, event: dict[str, Any]) -> None:
        if name == "environment":
            self.task.enter("import")
            self.fields |= event
        elif name == "ready":
            self.task.enter("tests")
            self.task.log(f"{event['location']} computed on {event['device']}")
            self.fields |= {"framework_version": event["version"]}
            self.fields |= {key: event[key] for key in ("device_name", "driver") if event[key]}
        elif name == "collected":
            self.fields |= {"collected": event["ids"], "collected_hash": event["digest"]}
            self.fields |= {"partial": True} if event["filtered"] else {}
        elif name == "case":
            self.cases.append(case := adapter(CaseResult).validate_python(event))
            self._failures += case.outcome.unexpected
            failures = f", {self._failures} unexpected" if self._failures else ""
            self.task.show(f"{len(self.cases)}/{len(self.fields.get('collected', ()))}{failures}: {case.label}")
        elif name == "problem":
            self.problems.append(event["message"])
            self.evidence += event["output"]
        elif name == "end":
            self.status = event["status"]

    def so_far(self, result: CellResult) -> CellResult:
        return dataclasses.replace(result, **self.fields, cases=self.cases)

    def conclude(self, end: Exit) -> tuple[Status, str | None]:
        if self.problems:
            last_words = [] if self.problems[0].startswith("the preflight") else self.evidence.strip().splitlines()[-8:]
            return Status.ERROR, "\n".join([*self.problems, *(line[:500] for line in last_words)])
        if self.status is None:
            return Status.ERROR, "\n".join([_describe(end), *self._stray])
        status, reason = judge(self.cases)
        if not end.status == self.status == int(status is Status.FAILED):
            return Status.ERROR, f"the exit status, {end.status}, does not agree with the results; see the log"
        if not self.ready:
            return Status.ERROR, "the preflight did not run, so nothing shows that the device was used"
        return status, reason


def _describe(end: Exit) -> str:
    if end.out_of_memory:
        return "the cell ran out of memory and was killed; raise `limits: {memory: ...}` in the matrix"
    if end.status - 128 in signal.Signals.__members__.values():
        return f"the cell was killed by {signal.Signals(end.status - 128).name} before it had finished"
    return f"the cell exited with status {end.status} without reporting its results"


def _cleaned(value: Any) -> Any:
    """Without credentials, and without lone surrogates, which no UTF-8 file can hold."""
    if isinstance(value, str):
        return redact(value if value.isascii() else value.encode(errors="backslashreplace").decode())
    if isinstance(value, list):
        return [_cleaned(item) for item in value]
    if isinstance(value, dict):
        return {_cleaned(key): _cleaned(item) for key, item in value.items()}
    return value
