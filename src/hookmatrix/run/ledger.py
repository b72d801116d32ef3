"""Keep the output folder true at every moment of a run, so that a killed run leaves no green report."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hookmatrix.matrix.cell import Cell
from hookmatrix.reports import folder
from hookmatrix.results import stored
from hookmatrix.results.layout import RESULTS
from hookmatrix.results.model import CellResult, Earlier, Results
from hookmatrix.run import places
from hookmatrix.run.options import RunOptions
from hookmatrix.run.requests import as_of_now


class CellFiles(NamedTuple):
    result: CellResult
    log: str
    vendor_logs: Mapping[str, bytes]


class Ledger:
    """Under `nox -j` each cell has a process of its own, so the folder is what the run's parts share."""

    def __init__(self, options: RunOptions, pending: Sequence[CellResult], matrix: Sequence[Cell]) -> None:
        self.run_id = options.id
        self.options = options
        self.out = options.settings.out
        self.pending = pending
        self.matrix = matrix
        self.own: dict[str, CellResult] = {}
        self._names: dict[str, str] = {}
        """For each cell, the name that its result has in the folder."""

    def begin(self) -> None:
        """Mark each planned cell as missing, unless this run or a later one has written it already."""
        with folder.exclusive(self.out):
            places.save_merged_failures(self.out)
            self._names = {cell.id: places.name_for(self.out, cell) for cell in self.pending}
            self.pending = [self._renamed(cell) for cell in self.pending]
            old = [cell for cell in self.pending if self._predates_run(self.out / cell.id)]
            if old:
                folder.write_merged(self.out, self.results())
            for cell in old:
                places.write(self.out, cell, "", {})

    def enter(self, cells: Sequence[CellFiles]) -> None:
        """Write these cells' files, and the merged reports with them."""
        with folder.exclusive(self.out):
            for files in cells:
                result = self._renamed(files.result)
                self.own[result.id] = result
                places.write(self.out, result, files.log, files.vendor_logs)
            folder.write_merged(self.out, self.results())

    def results(self) -> Results:
        planned = {cell.id: cell for cell in self.pending}
        earlier = []
        for path in sorted(self.out.glob(f"*/{RESULTS}")):
            name = path.parent.name
            held = None if name in self.own else stored.read_cell(path.parent)
            if held is None:
                continue
            if name not in planned:
                stale = as_of_now(held, self.matrix, self.options).stale
                earlier.append(Earlier(id=held.id, status=held.status, started=held.started, stale=stale))
            elif held.run == str(self.run_id):
                planned[name] = held
        return Results(merged=True, earlier=earlier, cells=list((planned | self.own).values()))

    def _renamed(self, result: CellResult) -> CellResult:
        return dataclasses.replace(result, id=self._names[result.id])

    def _predates_run(self, cell_folder: Path) -> bool:
        held = stored.read_cell(cell_folder)
        if held is None:
            return True
        if held.run == str(self.run_id):
            return False
        # By the time in the result, since this run's own start may have rewritten the file.
        return (held.started or "") <= self.run_id.started
