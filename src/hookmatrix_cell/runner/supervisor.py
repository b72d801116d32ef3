"""Run workers until every case has an outcome, and hold each to its time limits."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import signal
import sys
import time
from pathlib import Path
from typing import Any

from hookmatrix_cell.protocol.excerpt import Excerpt
from hookmatrix_cell.protocol.job import EVENT_PREFIX, Job, label
from hookmatrix_cell.protocol.outcomes import Kind, Outcome
from hookmatrix_cell.runner.process import Worker

_LOG_HEAD, _LOG_TAIL = 2 << 20, 1 << 20
_CASE_HEAD, _CASE_TAIL = 4 << 10, 12 << 10
_SHUTDOWN_SECONDS = 60
_PYTEST_TROUBLE = {2: "was interrupted", 3: "had an internal error", 4: "could not start"}


class Supervisor:
    """Exits with 0 if all went as expected, 1 after an unexpected outcome, and 3 after a problem of the cell."""

    def __init__(self, job_path: Path) -> None:
        self.job_path = job_path
        self.job = Job.read(job_path)
        self.parent = os.getppid()
        self.deadline = time.monotonic() + self.job.cell_timeout
        self.log = Excerpt(_LOG_HEAD, _LOG_TAIL)
        self.output = Excerpt(_CASE_HEAD, _CASE_TAIL)
        self.collected: list[str] | None = None
        self.outcomes: dict[str, Outcome] = {}
        self.troubled = False
        self.case: dict[str, Any] | None = None
        self.since = time.monotonic()

    def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: sys.exit(128 + number))
        try:
            while self._run_worker() and self._remaining():
                pass
        finally:
            with contextlib.suppress(OSError):
                self._print(self.log.after_head())
        failed = any(outcome.unexpected for outcome in self.outcomes.values())
        if (remaining := self._remaining()) and not failed and not self.troubled:
            self._problem(f"pytest ended before {len(remaining)} of the cases had run, the first being {remaining[0]}")
        status = 3 if self.troubled else int(failed)
        self._emit("end", status=status)
        return status

    def _remaining(self) -> list[str]:
        return [case for case in self.collected or () if case not in self.outcomes]

    def _run_worker(self) -> bool:
        """Follow one worker to its end. True if a case took it down, so that another should go on."""
        oom_kills = _oom_kills()
        worker = Worker(self.job_path, self.job, self.outcomes, self._on_output)
        limit, reported, overdue = math.inf, None, False
        try:
            while worker.status is None and not overdue:
                if event := worker.receive():
                    name = event.pop("event")
                    reported = event["status"] if name == "done" else reported
                    self._on_event(name, event)
                    if name in ("started", "finished", "done"):
                        limit = self.job.case_timeout if self.case else max(self.job.case_timeout, _SHUTDOWN_SECONDS)
                if os.getppid() != self.parent:  # the host is gone, and nobody will read the results
                    sys.exit(128 + signal.SIGHUP)
                overdue = time.monotonic() > min(self.deadline, self.since + limit)
            if overdue:
                worker.dump_stack()
        finally:
            worker.end()
        if overdue:
            return self._after_timeout()
        assert worker.status is not None
        return self._after_exit(worker.status, reported, out_of_memory=_oom_kills() > oom_kills)

    def _after_timeout(self) -> bool:
        cell_overdue = time.monotonic() > self.deadline
        if in_case := self.case is not None:
            limit = "the cell's time ran out" if cell_overdue else f"no end within {self.job.case_timeout:g} s"
            self._finish({"outcome": Outcome.TIMEOUT, "reason": limit})
        if cell_overdue:
            self._problem(
                f"the cell passed its time limit of {self.job.cell_timeout:g} s; raise it with --cell-timeout"
            )
        elif not in_case:
            self._problem("the test process hung outside any case; its stack is in the log")
        return in_case and not cell_overdue

    def _after_exit(self, status: int, reported: int | None, *, out_of_memory: bool) -> bool:
        died = _describe_exit(status, out_of_memory)
        if self.case and reported is None:
            observation = {"kind": Kind.CRASHES, "signal": _signal_name(-status)} if status < 0 else None
            self._finish({"outcome": Outcome.CRASH, "kind": Kind.CRASHES, "reason": died, "observation": observation})
            return True
        if self.case:
            self._finish({"outcome": Outcome.ERROR, "reason": "pytest was stopped during this case"})
        if self.troubled:
            return False
        if status != reported:
            when = "before any case" if not self.outcomes else "outside any case" if self._remaining() else "at its end"
            self._problem(f"{died} {when}", self.output.text())
        elif status in _PYTEST_TROUBLE:
            self._problem(f"pytest {_PYTEST_TROUBLE[status]}", self.output.text())
        elif status not in (0, 5) and not any(outcome.unexpected for outcome in self.outcomes.values()):
            self._problem(f"pytest exited with {status} although no case failed", self.output.text())
        return False

    def _on_event(self, name: str, event: dict[str, Any]) -> None:
        self.since = time.monotonic()
        if name == "started":
            self.case, self.output = event | {"began": self.since}, Excerpt(_CASE_HEAD, _CASE_TAIL)
        elif name == "finished":
            self._finish(event)
        elif name == "uncollected" and event["id"] not in self.outcomes:
            self._record(event)
        elif name == "problem":
            self._problem(event["message"], self.output.text())
        elif name in ("environment", "ready", "collected") and self.collected is None:  # from the first worker
            self.collected = event.get("ids")
            self._emit(name, **event)

    def _finish(self, fields: dict[str, Any]) -> None:
        assert self.case
        case = self.case | fields
        case["duration"] = round(time.monotonic() - case.pop("began"), 4)
        if Outcome(case["outcome"]).unexpected:
            case["output"] = self.output.text()
        self.case, self.output = None, Excerpt(_CASE_HEAD, _CASE_TAIL)
        self._record(case)

    def _record(self, case: dict[str, Any]) -> None:
        name = label(case["id"], case.get("mode"))
        if name in self.outcomes:
            self._problem(f"two cases are both named {name}; give each its own id")
        self.outcomes[name] = Outcome(case["outcome"])
        self._emit("case", **case)

    def _problem(self, message: str, output: str = "") -> None:
        self.troubled = True
        self._emit("problem", message=message, output=output)

    def _on_output(self, data: bytes) -> None:
        self.output.add(data)
        self._print(self.log.add(data))

    def _print(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    def _emit(self, event: str, **fields: Any) -> None:
        if self.job.events:
            print(EVENT_PREFIX + json.dumps({"event": event, **fields}), file=sys.stderr, flush=True)
        elif event == "problem":
            print(fields["message"], file=sys.stderr, flush=True)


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
