"""Give each cell of a run its workers, and hand those of a cell that has ended to the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hookmatrix.run import capacity
from hookmatrix.run.cell import CellRun
from hookmatrix.run.ledger import Ledger
from hookmatrix.run.preparation import PreparedCell


class Budget:
    """Under `nox -j` each process has one, for the whole plan, and all work out the same shares."""

    def __init__(
        self,
        cells: Sequence[PreparedCell],
        asked_workers: int | None,
        jobs: int,
        durations: Mapping[str, float],
        ledger: Ledger,
    ) -> None:
        self.jobs = jobs
        self._unfinished = list(cells)
        self._asked_workers = asked_workers
        self._durations = durations
        self._ledger = ledger
        self._shares = self._divide()

    def share_out(self, runs: Sequence[CellRun]) -> None:
        for run in runs:
            run.share = self._shares[run.cell.id]
            # A hunt divides its sequence of programs among its workers at the start.
            can_grow = run.prepared.is_divisible and run.prepared.pending.hunt_minutes is None
            run.may_gain_workers = can_grow and self.jobs > 1 and not self._asked_workers

    def hand_on(self, runs: Sequence[CellRun]) -> None:
        takers = [run for run in runs if run.may_gain_workers and run.result is None]
        if not takers:
            return
        unfinished = [each for each in self._unfinished if not self._ledger.has_ended(each.cell.id)]
        if len(unfinished) < len(self._unfinished):
            self._unfinished = unfinished
            self._shares |= self._divide()
        for run in takers:
            run.offer_workers(self._shares[run.cell.id].workers)

    def _divide(self) -> dict[str, capacity.Share]:
        divisible = [each.cell.id for each in self._unfinished if each.is_divisible]
        others = [each.cell.id for each in self._unfinished if not each.is_divisible]
        jobs = max(1, min(self.jobs, len(self._unfinished)))
        if self._asked_workers:
            return capacity.asked_shares(divisible, others, jobs, self._asked_workers)
        return capacity.shares(divisible, others, jobs, self._durations)
