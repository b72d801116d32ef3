"""Join results into one for each cell, and notice what is lacking."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

from hookmatrix.errors import UsageError
from hookmatrix.matrix.selection import Chosen
from hookmatrix.results.gathering import RESULTS, gather
from hookmatrix.results.model import CellResult, Results, Status
from hookmatrix.results.plan import Planned

_BY_GRAVITY = (Status.PASSED, Status.NOT_RUN, Status.FAILED, Status.MISSING, Status.ERROR)


def merge(cells: Iterable[CellResult], plan: Sequence[Planned] = ()) -> Results:
    """The order of `cells` makes no difference."""
    parts: dict[str, list[CellResult]] = collections.defaultdict(list)
    for cell in cells:
        if cell not in parts[cell.id]:
            parts[cell.id].append(cell)
    joined = {cell_id: _join(parts[cell_id]) for cell_id in sorted(parts)}
    planned = [_as_planned(entry, joined.pop(entry.id, None)) for entry in plan]
    return Results(merged=True, cells=[*planned, *joined.values()])


def read_results(path: Path) -> Results:
    """One run's results, from a file, a folder or a zip archive."""
    cells = gather([path])
    if unreadable := [cell for cell in cells if not cell.framework and not cell.cases and cell.status is Status.ERROR]:
        raise UsageError(str(unreadable[0].reason))
    if not cells:
        raise UsageError(f"{path} holds no {RESULTS} and no JUnit file; name a run's output folder")
    return merge(cells)


def _as_planned(entry: Planned, result: CellResult | None) -> CellResult:
    if result is None:
        return CellResult(**dataclasses.asdict(entry), status=Status.MISSING, reason="planned, but no result came")
    # A job always selects its cell by name, so only the plan knows whether the user asked for an experimental one.
    return dataclasses.replace(
        result, experimental=entry.experimental, chosen=entry.chosen if entry.experimental else result.chosen
    )


def _join(parts: list[CellResult]) -> CellResult:
    first = parts[0]
    if len(parts) == 1 and first.shard is None:
        return first
    shards = sorted((tuple(map(int, (part.shard or "1/1").split("/"))), index) for index, part in enumerate(parts))
    parts = [parts[index] for _, index in shards]
    counts = {count for (_, count), _ in shards}
    present = {number for (number, _), _ in shards}
    if len(counts) > 1 or len(present) < len(parts):
        runs = " and ".join(sorted(f"{part.started or 'an unknown time'}" for part in parts))
        raise UsageError(f"there are several results for {first.id}, from {runs}; merge only one of them")

    status = max((part.status for part in parts), key=_BY_GRAVITY.index)
    reasons = [f"shard {part.shard}: {part.reason}" for part in parts if part.reason]
    count = counts.pop()
    if lost := [f"{number}/{count}" for number in range(1, count + 1) if number not in present]:
        status = max(status, Status.MISSING, key=_BY_GRAVITY.index)
        reasons.append(f"no result came for shard {', '.join(lost)}")
    ran = [part for part in parts if part.collected_hash]
    if len({(part.collected_hash, part.suite and part.suite.hash, part.framework_version) for part in ran}) > 1:
        status = Status.ERROR
        reasons.append("the shards ran different suites, selections or versions; run them all again")
    elif ran and status is Status.NOT_RUN:
        status = Status.MISSING

    timings: dict[str, float] = collections.defaultdict(float)
    for part in parts:
        for phase, seconds in part.timings.items():
            timings[phase] = round(timings[phase] + seconds, 3)
    # A module that fails or skips at collection does so in every shard.
    cases = {case.label: case for part in parts for case in part.cases}
    return dataclasses.replace(
        (ran or parts)[0],
        status=status,
        reason="\n".join(reasons) or None,
        chosen=max((part.chosen for part in parts), key=list(Chosen).index),
        shard=None,
        partial=bool(lost) or any(part.partial for part in parts),
        timings=dict(timings),
        collected=[name for part in parts for name in part.collected],
        cases=list(cases.values()),
    )
