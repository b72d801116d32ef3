"""What to run again, and whether it came back."""

from __future__ import annotations

import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass

from hookmatrix.errors import UsageError, suggest
from hookmatrix.matrix.cell import normal_name
from hookmatrix.results.comparison import alike
from hookmatrix.results.model import CaseResult, CellResult, Status

_VOLATILE = re.compile(r"0x[0-9a-fA-F]+|(?<![\w.])/[^\s'\":]+|\b[0-9a-f]{12,}\b")


@dataclass(frozen=True)
class Target:
    recorded: CellResult
    cases: Sequence[CaseResult]
    """Empty for a cell that failed as a whole."""


class Finding(enum.Enum):
    SAME = "the same failure came back"
    OTHER = "not a reproduction: something else went wrong"
    GONE = "no failure"


def choose(cells: Sequence[CellResult], cell_id: str | None, case: str | None) -> list[Target]:
    if cell_id:
        names = [cell.id for cell in cells]
        if not (cells := [cell for cell in cells if cell.id in (cell_id, normal_name(cell_id))]):
            raise UsageError(f'the results have no cell "{cell_id}"; {suggest(cell_id, names)}')
    if not (ours := [cell for cell in cells if cell.framework]):
        raise UsageError("JUnit does not say where a test ran; name the results.json of a hookmatrix run")
    if case is None:
        failed = [cell for cell in ours if cell.status in (Status.FAILED, Status.ERROR)]
        return [Target(cell, cell.unexpected if cell.status is Status.FAILED else ()) for cell in failed]

    targets = [Target(cell, found) for cell in ours if (found := [c for c in cell.cases if case in (c.id, c.label)])]
    if not targets:
        known = sorted({each.id for cell in ours for each in cell.cases})
        raise UsageError(f'the results have no case "{case}"; {suggest(case, known)}')
    return [target for target in targets if any(each.outcome.unexpected for each in target.cases)] or targets


def findings(target: Target, now: CellResult) -> list[tuple[str, Finding]]:
    if not target.cases:
        same = now.status is Status.ERROR and _gist(now.reason) == _gist(target.recorded.reason)
        return [("the cell", Finding.SAME if same else Finding.GONE if now.status is Status.PASSED else Finding.OTHER)]
    again = {case.label: case for case in now.cases}
    return [(case.label, _finding(case, again.get(case.label))) for case in target.cases]


def _finding(then: CaseResult, now: CaseResult | None) -> Finding:
    if now is None:
        return Finding.OTHER
    if not now.outcome.unexpected:
        return Finding.GONE if now.outcome.executed or now.outcome is then.outcome else Finding.OTHER
    if then.observation and then.observation.get("kind") == "silent":
        same = alike(then.observed, now.observed)
    else:
        same = _gist(then.reason) == _gist(now.reason)
    return Finding.SAME if same and (then.outcome, then.kind) == (now.outcome, now.kind) else Finding.OTHER


def _gist(reason: str | None) -> str:
    """A reason's first line, without the addresses and paths that change from run to run."""
    return _VOLATILE.sub("", (reason or "").partition("\n")[0])
