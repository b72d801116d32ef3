"""Join results into one for each cell, and notice what is lacking."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from pathlib import Path

from hookmatrix.errors import UsageError
from hookmatrix.results import shards
from hookmatrix.results.gathering import gather
from hookmatrix.results.layout import RESULTS
from hookmatrix.results.model import CellResult, Results, Status
from hookmatrix.results.outline import Wanted
from hookmatrix.results.request import Request
from hookmatrix.results.verdict import compare


def merge(cells: Iterable[CellResult], plan: Sequence[Request] = ()) -> Results:
    """Cells that the plan does not name are held to what they say was asked. Their order makes no difference."""
    parts: dict[str, list[CellResult]] = collections.defaultdict(list)
    for cell in map(checked, cells):
        if cell not in parts[cell.id]:
            parts[cell.id].append(cell)
    joined = {cell_id: shards.join(parts[cell_id]) for cell_id in sorted(parts)}
    planned = [compare(request, joined.pop(request.id, None)) for request in plan]
    return Results(merged=True, cells=[*planned, *map(checked, joined.values())])


def checked(result: CellResult) -> CellResult:
    return compare(Request.of(result), result)


def read_results(path: Path, wanted: Wanted | None = None) -> Results:
    """One run's results, from a file, a folder or a zip archive. With `wanted`, only those cases need details."""
    cells = gather([path], wanted=wanted).cells
    for cell in cells:
        unreadable = cell.status is Status.ERROR and not cell.framework and not cell.cases
        if unreadable:
            raise UsageError(str(cell.reason))
    if not cells:
        raise UsageError(f"{path} holds no {RESULTS} and no JUnit file; name a run's output folder")
    return merge(cells)
