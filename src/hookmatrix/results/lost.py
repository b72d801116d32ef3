"""A folder's merged results say which cells belong in it, so that a lost cell stays lost when it is read again."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from hookmatrix.results.model import UNFINISHED_RUN, CellResult, Results, Status
from hookmatrix.results.replacing import may_replace
from hookmatrix.results.verdict import as_stale


def with_lost_cells(found: Sequence[CellResult], merged: Results, *, keep_stale: bool) -> list[CellResult]:
    """The results that were found in the cells' own files, held against what the merged file lists."""
    listed = {cell.id: cell for cell in merged.cells}
    unfinished = listed.get(UNFINISHED_RUN)
    if unfinished and any((cell.started or "") > (unfinished.started or "") for cell in found):
        del listed[UNFINISHED_RUN]
    for earlier in merged.earlier:
        if earlier.status is not Status.NOT_RUN:
            cell = CellResult(id=earlier.id, framework="", device="", status=earlier.status, started=earlier.started)
            listed.setdefault(earlier.id, _file_is_gone(cell))
    cells = [cell for cell in found if cell.id not in listed]
    for entry in listed.values():
        own = [cell for cell in found if cell.id == entry.id]
        if own and not _are_no_answer(own, entry):
            cells += _as_listed(own, entry, keep_stale)
        elif entry.id in merged.from_elsewhere or entry.status in (Status.MISSING, Status.NOT_RUN):
            cells.append(entry)
        else:
            cells.append(_file_is_gone(entry))
    return cells


def _file_is_gone(entry: CellResult) -> CellResult:
    reason = f"the merged results list this cell ({entry.status.value}), but its own files are gone; run it again"
    return dataclasses.replace(entry, status=Status.MISSING, reason=reason)


def _are_no_answer(own: Sequence[CellResult], entry: CellResult) -> bool:
    only_junit = entry.framework and all(cell.cases and not cell.framework for cell in own)
    if only_junit:
        return True
    if not entry.run:
        return False
    # For example a hunt, or a run of fewer cases. Shards may be whole once they are joined.
    if entry.unexpected and not any(cell.shard or may_replace(cell, entry) for cell in own):
        return True
    # An earlier run's files are there, for example, if a run was killed before it had replaced them.
    return all(cell.run != entry.run and (cell.started or "") <= (entry.started or "") for cell in own)


def _as_listed(own: Sequence[CellResult], entry: CellResult, keep_stale: bool) -> list[CellResult]:
    """Keep what a plan decided of these very results: whether they had to run, and whether they are stale."""
    if not entry.run or all(cell.run != entry.run for cell in own):
        return list(own)
    cells = [dataclasses.replace(cell, chosen=entry.chosen, experimental=entry.experimental) for cell in own]
    if entry.stale and keep_stale:
        return [cell if cell.stale else as_stale(cell, "an earlier merge found it so") for cell in cells]
    return cells
