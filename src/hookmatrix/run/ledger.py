"""Keep the output folder true at every moment of a run, so that a killed run leaves no green report."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hookmatrix.errors import UsageError
from hookmatrix.matrix.cell import Cell
from hookmatrix.reports import folder
from hookmatrix.results.codec import UnreadableError, decode
from hookmatrix.results.layout import RESULTS
from hookmatrix.results.merging import checked
from hookmatrix.results.model import CellResult, Earlier, Results, Status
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
        self.settings = options.settings
        self.out = options.settings.out
        self.pending = pending
        self.matrix = matrix
        self.own: dict[str, CellResult] = {}
        self._ended: set[str] = set()
        self._read_at: dict[str, int] = {}

    def begin(self) -> None:
        """Mark each planned cell as missing, unless this run or a later one has written it already."""
        with folder.exclusive(self.out):
            old = [cell for cell in self.pending if self._predates_run(self.out / cell.id / RESULTS)]
            if old:
                folder.write_merged(self.out, self.results())
            for cell in old:
                folder.write_cell(self.out, cell, "", {})

    def enter(self, cells: Sequence[CellFiles]) -> None:
        """Write these cells' files, and the merged reports with them."""
        with folder.exclusive(self.out):
            for files in cells:
                self.own[files.result.id] = files.result
                self._note(files.result)
                folder.write_cell(self.out, *files)
            folder.write_merged(self.out, self.results())

    def results(self) -> Results:
        planned = {cell.id: cell for cell in self.pending}
        earlier = []
        for path in sorted(self.out.glob(f"*/{RESULTS}")):
            name = path.parent.name
            stored = None if name in self.own else _read(path)
            if stored is None:
                continue
            if name not in planned:
                stale = as_of_now(stored, self.matrix, self.settings).stale
                earlier.append(Earlier(id=stored.id, status=stored.status, started=stored.started, stale=stale))
            elif stored.run == str(self.run_id):
                planned[name] = stored
        return Results(merged=True, earlier=earlier, cells=list((planned | self.own).values()))

    def has_ended(self, cell: str) -> bool:
        """Whether this process, or another of the same run, has written the cell's last result."""
        if cell not in self.own and cell not in self._ended:
            path = self.out / cell / RESULTS
            with contextlib.suppress(OSError):
                written = path.stat().st_mtime_ns
                if self._read_at.get(cell) != written:
                    self._read_at[cell] = written
                    self._note(_read(path))
        return cell in self._ended

    def _note(self, result: CellResult | None) -> None:
        if result and result.run == str(self.run_id) and result.status is not Status.MISSING:
            self._ended.add(result.id)

    def _predates_run(self, path: Path) -> bool:
        stored = _read(path)
        if stored is None:
            return True
        return stored.run != str(self.run_id) and path.stat().st_mtime < self.run_id.began


def _read(path: Path) -> CellResult | None:
    with contextlib.suppress(OSError, UnreadableError, UsageError):
        results = decode(path.read_bytes(), str(path))
        if len(results.cells) == 1 and not results.merged:
            return checked(results.cells[0])
    return None
