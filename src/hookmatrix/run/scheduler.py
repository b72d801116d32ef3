"""Run cells side by side, the longest first."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from hookmatrix.errors import UsageError
from hookmatrix.matrix.cell import Cell
from hookmatrix.matrix.selection import Choice
from hookmatrix.reports import wording
from hookmatrix.results.model import CellResult, Results
from hookmatrix.run import capacity
from hookmatrix.run.cell import CellRun
from hookmatrix.run.context import Run
from hookmatrix.run.interactive import DEBUGGER_OPTIONS
from hookmatrix.run.ledger import Ledger
from hookmatrix.run.progress import progress
from hookmatrix.run.records import pending
from hookmatrix.system.task import Task


def run_cells(run: Run, plan: Sequence[Choice], matrix: Sequence[Cell], jobs: int, only: str | None = None) -> Results:
    """Run the plan, or `only` one of its cells, and return the merged results as they then stand."""
    # Bad input stops the run here, before it has touched an earlier run's results.
    if debugger := DEBUGGER_OPTIONS.intersection(run.pytest_args):
        raise UsageError(f"{min(debugger)} needs a terminal; give it to `hookmatrix shell CELL` or `hookmatrix repro`")
    records = [pending(choice, run) for choice in plan]
    for choice in plan:
        run.overlay(choice.cell)
    ledger = Ledger(run, records, matrix)

    with run.cancellation.on_signals(), progress() as board:
        cells = [
            CellRun(choice.cell, record, run, Task(record.id, board, run.cancellation))
            for choice, record in zip(plan, records, strict=True)
            if only in (None, record.id)
        ]
        admitted = [cell for cell in cells if cell.admit()]
        ledger.begin()
        if refused := [cell for cell in cells if cell not in admitted]:
            ledger.enter(*map(_files, refused))

        durations = capacity.known_durations(run.settings)
        admitted.sort(key=lambda cell: -durations.get(cell.result.id, math.inf))
        run.threads = run.threads or capacity.threads_each(min(jobs, len(admitted)))

        def work(cell: CellRun) -> None:
            if not run.cancellation.requested:
                cell.execute()
                ledger.enter(_files(cell))
                board.announce(
                    cell.result.id, f"{cell.result.status.value}: {wording.tally(cell.result) or 'no cases'}"
                )

        with ThreadPoolExecutor(jobs) as pool:
            try:
                for future in as_completed([pool.submit(work, cell) for cell in admitted]):
                    future.result()
            except BaseException:
                run.cancellation.request()
                raise
    capacity.remember_durations(run.settings, (cell.result for cell in admitted))
    return ledger.results()


def _files(cell: CellRun) -> tuple[CellResult, str, Mapping[str, bytes]]:
    return cell.result, cell.task.log_text(), cell.vendor_logs
