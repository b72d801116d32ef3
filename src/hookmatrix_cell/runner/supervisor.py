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
from hookmatrix_cell.protocol.job import OFFER, Job
from hookmatrix_cell.runner.lane import Lane
from hookmatrix_cell.runner.record import Record

_STOP_SECONDS = 1
_OFFER_POLL_SECONDS = 0.5


class Supervisor:
    """Exits with 0 if all went as expected, 1 after an unexpected outcome, and 3 after a problem of the cell."""

    def __init__(self, job_path: Path) -> None:
        self.job_path = job_path
        self.job = Job.read(job_path)
        self.most_workers = machine.most_workers() if self.job.workers_must_fit else sys.maxsize
        self.job = dataclasses.replace(self.job, workers=min(self.job.workers, self.most_workers))
        self.deadline = time.monotonic() + self.job.cell_timeout
        self.record = Record(workers=self.job.workers, sends_events=self.job.events)
        self.stopping = threading.Event()
        self.first_lane_ended = threading.Event()
        self.lanes = 1
        self.threads: list[threading.Thread] = []

    def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: sys.exit(128 + number))
        try:
            self._lane(on_collected=self._on_collected).run()
            self.first_lane_ended.set()
            for thread in self.threads:
                thread.join()
        finally:
            self.first_lane_ended.set()
            self.stopping.set()
            for thread in self.threads:
                thread.join(_STOP_SECONDS / len(self.threads))
            self.record.end_log()
        return self._conclude()

    def _lane(self, on_collected: Callable[[], None] | None = None) -> Lane:
        return Lane(self.job_path, self.job, self.record, self.deadline, self.stopping, on_collected)

    def _on_collected(self) -> None:
        """The others wait for the first worker: a broken cell fails once, and a first import compiles once."""
        if self.job.may_gain_workers:
            self._start_thread(self._follow_offers)
        else:
            self._start_other_lanes()

    def _follow_offers(self) -> None:
        while True:
            names = [path.name for path in self.job_path.parent.glob(OFFER.format("*"))]
            offers = [min(int(name.removeprefix(OFFER.format(""))), self.most_workers) for name in names]
            self.record.workers = max([self.job.workers, *offers])
            self._start_other_lanes()
            if self.first_lane_ended.wait(_OFFER_POLL_SECONDS):
                return

    def _start_other_lanes(self) -> None:
        wanted = min(self.record.workers, self.record.batches_left // self.job.cases_per_worker)
        while self.lanes < wanted:
            self.lanes += 1
            self._start_thread(self._run_other_lane)

    def _start_thread(self, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=work, daemon=True)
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
