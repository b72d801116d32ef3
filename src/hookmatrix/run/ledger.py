"""Keep the output folder true at every moment of a run, so that a killed run leaves no green report."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from hookmatrix.errors import UsageError
from hookmatrix.matrix.cell import Cell
from hookmatrix.reports import folder
from hookmatrix.results.codec import UnreadableError, decode
from hookmatrix.results.gathering import RESULTS
from hookmatrix.results.model import CellResult, Earlier, Results, Status
from hookmatrix.run.context import Run
from hookmatrix.run.records import definition


class Ledger:
    """Under `nox -j` each cell has a process of its own, so the folder is what the run's parts share."""

    def __init__(self, run: Run, pending: Sequence[CellResult], matrix: Sequence[Cell]) -> None:
        self.run = run
        self.out = run.settings.out
        self.pending = pending
        self.matrix = matrix
        self.own: dict[str, CellResult] = {}

    def begin(self) -> None:
        """Mark each planned cell as missing, unless this run or a later one has written it already."""
        with folder.exclusive(self.out):
            old = [cell for cell in self.pending if self._predates_run(self.out / cell.id / RESULTS)]
            if old:
                self._refresh()
            for cell in old:
                folder.write_cell(self.out, cell, "", {})

    def enter(self, *finished: tuple[CellResult, str, Mapping[str, bytes]]) -> Results:
        """Write cells' results, logs and vendor logs, and the merged reports with them."""
        with folder.exclusive(self.out):
            for cell, log, vendor_logs in finished:
                self.own[cell.id] = cell
                folder.write_cell(self.out, cell, log, vendor_logs)
            return self._refresh()

    def results(self) -> Results:
        others = {path.parent.name: path for path in sorted(self.out.glob(f"*/{RESULTS}"))}
        stored = {name: cell for name, path in others.items() if name not in self.own and (cell := _read(path))}
        ours = {name: cell for name, cell in stored.items() if cell.run == str(self.run.id)} | self.own
        planned = {cell.id for cell in self.pending}
        earlier = [
            Earlier(id=cell.id, status=cell.status, started=cell.started, stale=is_stale(cell, self.matrix, self.run))
            for name, cell in stored.items()
            if name not in planned
        ]
        return Results(merged=True, earlier=earlier, cells=[ours.get(cell.id, cell) for cell in self.pending])

    def _refresh(self) -> Results:
        results = self.results()
        folder.write_merged(self.out, results)
        return results

    def _predates_run(self, path: Path) -> bool:
        stored = _read(path)
        return stored is None or (stored.run != str(self.run.id) and path.stat().st_mtime < self.run.id.began)


def _read(path: Path) -> CellResult | None:
    with contextlib.suppress(OSError, UnreadableError, UsageError):
        results = decode(path.read_bytes(), str(path))
        return results.cells[0] if len(results.cells) == 1 and not results.merged else None
    return None


def is_stale(result: CellResult, matrix: Sequence[Cell], run: Run) -> bool:
    """Whether the cell or its suite has changed since the result was made."""
    cell = next((cell for cell in matrix if cell.id == result.id), None)
    if cell is None or result.definition is None or result.suite is None:
        return True
    with contextlib.suppress(UsageError):
        return (result.definition.hash, result.suite.hash) != (definition(cell).hash, run.suite(cell).hash)
    return True


def as_of_now(result: CellResult, matrix: Sequence[Cell], run: Run) -> CellResult:
    """A stored result, which counts as missing once it is stale."""
    if not result.framework or not is_stale(result, matrix, run):
        return result
    reason = f"the suite or the cell has changed since this result ({result.status.value}); run {result.id} again"
    harmless = result.status is Status.NOT_RUN
    return result if harmless else dataclasses.replace(result, stale=True, status=Status.MISSING, reason=reason)
