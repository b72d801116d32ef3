"""A run's first step: from here on the output folder is not green, however early the run ends."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from pathlib import Path

from hookmatrix.reports import folder
from hookmatrix.results import stored
from hookmatrix.results.layout import RESULTS
from hookmatrix.results.model import UNFINISHED_RUN, CellResult, Results, Status
from hookmatrix.results.verdict import as_stale
from hookmatrix.run.identity import RunId

_REASON = "the last run into this folder ended before it began a cell; mend what it reported, and run again"


def withdraw_passes(out: Path, is_asked: Callable[[CellResult], bool]) -> None:
    """Make the folder's reports red, and the passed results of the cells that this run asks for stale.

    Each keeps its cases and its log, and its results.json is kept under another name.
    """
    if not stored.holds_results(out):
        return

    def must_go(cell: CellResult) -> bool:
        return cell.status is Status.PASSED and bool(cell.framework) and is_asked(cell)

    def withdrawn(cell: CellResult) -> CellResult:
        return as_stale(cell, "a later run was started, and left no result")

    with folder.exclusive(out):
        own = stored.own_results(out)
        listing = stored.read(out / RESULTS) or Results(cells=list(own.values()))
        cells = [withdrawn(cell) if must_go(cell) else cell for cell in listing.cells if cell.id != UNFINISHED_RUN]
        now = RunId.new().started
        mark = CellResult(
            id=UNFINISHED_RUN, framework="", device="", status=Status.MISSING, reason=_REASON, started=now
        )
        # After a second early end, the first one's copy is still the one to keep.
        is_marked = any(cell.id == UNFINISHED_RUN for cell in listing.cells)
        marked = dataclasses.replace(listing, merged=True, cells=[mark, *cells])
        folder.write_merged(out, marked, keep_earlier=not is_marked)
        for path, cell in own.items():
            if must_go(cell):
                folder.amend_cell(path, withdrawn(cell))
