"""Run a cell's workers until every case has an outcome."""

from __future__ import annotations

import dataclasses
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from hookmatrix_cell.protocol import events, machine
from hookmatrix_cell.protocol.job import Job
from hookmatrix_cell.runner.lane import Lane
from hookmatrix_cell.runner.record import Record

_STOP_SECONDS = 1


class Supervisor:
    """Exits with 0 if all went as expected, 1 after an unexpected outcome, and 3 after a problem of the cell."""

    def __init__(self, job_path: Path) -> None:
        self.job_path = job_path
        self.job = Job.read(job_path)
        most_workers = machine.most_workers() if self.job.workers_must_fit else sys.maxsize
        self.job = dataclasses.replace(self.job, workers=min(self.job.workers, most_workers))
        self.deadline = time.monotonic() + self.job.cell_timeout
        self.record = Record(workers=self.job.workers, sends_events=self.job.events)
        self.stopping = threading.Event()
        self.threads: list[threading.Thread] = []

    def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: sys.exit(128 + number))
        try:
            self._lane(on_collected=self._start_other_lanes).run()
            for thread in self.threads:
                thread.join()
        finally:
            self.stopping.set()
            for thread in self.threads:
                thread.join(_STOP_SECONDS / len(self.threads))
            self.record.end_log()
        return self._conclude()

    def _lane(self, on_collected: Callable[[], None] | None = None) -> Lane:
        return Lane(self.job_path, self.job, self.record, self.deadline, self.stopping, on_collected)

    def _start_other_lanes(self) -> None:
        """The others wait for the first worker: a broken cell fails once, and a first import compiles once."""
        wanted = min(self.job.workers, self.record.batches_left // self.job.cases_per_worker)
        for _ in range(wanted - 1):
            thread = threading.Thread(target=self._run_other_lane, daemon=True)
            thread.start()
            self.threads.append(thread)

    def _run_other_lane(self) -> None:
        try:
            self._lane().run()
        except Exception as error:
            self.record.add_problem(f"a worker could not be run ({error!r}); try --workers 1", traceback.format_exc())

    def _conclude(self) -> int:
        record = self.record
        remaining = record.remaining()
        if remaining and not record.any_failed() and not record.problems:
            record.add_problem(
                f"pytest ended before {len(remaining)} of the cases had run, the first being {remaining[0]}"
            )
        status = 3 if record.problems else int(record.any_failed())
        record.emit(events.Done(status=status))
        return status
