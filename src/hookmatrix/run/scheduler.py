"""Run cells side by side, the longest first.

The cells work in background threads, where a silent engine can block them. The main thread only waits and writes, so
it can always record the finished cases and end the run.
"""

from __future__ import annotations

import collections
import contextlib
import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import wait

from hookmatrix.engines import Connector
from hookmatrix.engines.base import Engine
from hookmatrix.errors import InterruptError, UsageError
from hookmatrix.matrix.cell import Cell
from hookmatrix.matrix.selection import Choice
from hookmatrix.reports import wording
from hookmatrix.results.model import Results
from hookmatrix.run import capacity
from hookmatrix.run.cell import CellRun
from hookmatrix.run.interactive import DEBUGGER_OPTIONS
from hookmatrix.run.ledger import Ledger
from hookmatrix.run.options import RunOptions
from hookmatrix.run.preparation import PreparedCell, prepare
from hookmatrix.run.progress import progress, say
from hookmatrix.system.cancellation import POLL_SECONDS, STOP_SECONDS, Cancellation, in_background
from hookmatrix.system.task import Task

_SAVE_SECONDS = 2.0
"""The least time between two savings of running cells' finished cases, which bounds what a SIGKILL loses."""
_SAVE_SHARE = 0.01
"""The most of a run's time that those savings may take."""


def run_cells(
    options: RunOptions,
    plan: Sequence[Choice],
    matrix: Sequence[Cell],
    cancellation: Cancellation,
    *,
    jobs: int,
    only: str | None = None,
) -> Results:
    """Run the plan, `jobs` cells at once, and return the merged results as they then stand.

    With `only`, this process runs that one cell, and other processes run the rest.
    """
    settings = options.settings
    # Bad input stops the run here, before it has replaced an earlier run's files.
    debugger = DEBUGGER_OPTIONS.intersection(options.pytest_args)
    if debugger:
        raise UsageError(f"{min(debugger)} needs a terminal; give it to `hookmatrix shell CELL` or `hookmatrix repro`")
    prepared = [prepare(choice, options) for choice in plan]
    ledger = Ledger(options, [each.pending for each in prepared], matrix)
    connector = Connector(settings, say)

    with cancellation.on_signals(), progress() as board:
        ours = [each.with_failures_first(settings.out) for each in prepared if only in (None, each.cell.id)]
        runs = [CellRun(each, settings, Task(each.cell.id, board, cancellation)) for each in ours]
        with contextlib.suppress(InterruptError):
            cancellation.wait_for(lambda: _admit(runs, connector), grace=0)
        ledger.begin()
        refused = [run for run in runs if run.result is not None]
        if refused:
            ledger.enter([run.files() for run in refused])

        admitted = [run for run in runs if run not in refused]
        if admitted and not cancellation.requested:
            durations = capacity.known_durations(settings)
            admitted.sort(key=lambda run: -durations.get(run.cell.id, math.inf))
            side_by_side = min(jobs, len(plan) if only else len(admitted))
            sharing = prepared if only else [run.prepared for run in admitted]
            shares = _shares(sharing, settings.workers, side_by_side, durations)
            for run in admitted:
                run.share = shares[run.cell.id]
            _execute(admitted, connector.engine(), ledger, cancellation, side_by_side)
    capacity.remember_durations(settings, [run.result for run in admitted if run.result])
    return ledger.results()


def _admit(runs: Sequence[CellRun], connector: Connector) -> None:
    for run in runs:
        run.admit(connector)


def _shares(
    cells: Sequence[PreparedCell], asked_workers: int | None, jobs: int, durations: Mapping[str, float]
) -> dict[str, capacity.Share]:
    """Under `nox -j` each process works out the same shares, for the whole plan."""
    divisible = [each.cell.id for each in cells if each.is_divisible]
    others = [each.cell.id for each in cells if not each.is_divisible]
    jobs = max(1, min(jobs, len(cells)))
    if asked_workers:
        return capacity.asked_shares(divisible, others, jobs, asked_workers)
    return capacity.shares(divisible, others, jobs, durations)


def _execute(runs: list[CellRun], engine: Engine, ledger: Ledger, cancellation: Cancellation, jobs: int) -> None:
    queue = collections.deque(runs)

    def work() -> None:
        with contextlib.suppress(IndexError):  # the queue is empty
            while not cancellation.requested:
                queue.popleft().execute(engine)

    workers = [in_background(work) for _ in range(min(jobs, len(runs)))]
    recorder = _Recorder(runs, ledger, cancellation)
    try:
        while wait(workers, POLL_SECONDS).not_done and cancellation.seconds_since_request < STOP_SECONDS:
            recorder.record()
        recorder.record()
        for worker in workers:
            if worker.done():
                worker.result()
    except BaseException:
        cancellation.request()
        wait(workers, STOP_SECONDS)
        raise


class _Recorder:
    """Decides when the ledger is written: as a cell ends, at once on a cancellation, and now and then in between."""

    def __init__(self, runs: Sequence[CellRun], ledger: Ledger, cancellation: Cancellation) -> None:
        self.open = list(runs)
        self.ledger = ledger
        self.cancellation = cancellation
        self.saved: dict[CellRun, tuple[int, bool]] = {}
        self.next_save = time.monotonic() + _SAVE_SECONDS

    def record(self) -> None:
        ended = [run for run in self.open if run.result is not None]
        self.open = [run for run in self.open if run not in ended]
        running = []
        # After a cancellation there is no waiting for the engine: `nox -j` kills this process two seconds later.
        if self.cancellation.requested or time.monotonic() > self.next_save:
            running = [run for run in self.open if run.started and self._has_news(run)]
        if not ended and not running:
            return

        began = time.monotonic()
        self.ledger.enter([run.files() for run in (*ended, *running)])
        cost = time.monotonic() - began
        self.next_save = time.monotonic() + max(_SAVE_SECONDS, cost / _SAVE_SHARE)
        for run in ended:
            assert run.result is not None
            run.task.announce(f"{run.result.status.value}: {wording.tally(run.result) or 'no cases'}")

    def _has_news(self, run: CellRun) -> bool:
        state = (len(run.transcript.cases), self.cancellation.requested)
        changed = self.saved.get(run, (0, False)) != state
        self.saved[run] = state
        return changed
