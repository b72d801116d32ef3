"""What to run again, and whether it came back."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from hookmatrix.errors import UsageError, suggest
from hookmatrix.matrix.cell import normal_name
from hookmatrix.results.comparison import alike
from hookmatrix.results.model import CaseResult, CellResult, Status
from hookmatrix_cell.protocol.job import gist
from hookmatrix_cell.protocol.outcomes import Outcome


@dataclass(frozen=True)
class Target:
    recorded: CellResult
    cases: Sequence[CaseResult]
    """Empty for a cell that failed as a whole."""


class Finding(enum.Enum):
    SAME = "the same failure came back"
    OTHER = "not a reproduction: something else went wrong"
    GONE = "no failure"
    DIFFERS = "differs, as its expectation records"
    UNSUPPORTED = "unsupported, as its expectation records"


def cells_named(cells: Sequence[CellResult], cell_id: str | None) -> list[CellResult]:
    if not cell_id:
        return list(cells)
    named = [cell for cell in cells if cell.id in (cell_id, normal_name(cell_id))]
    if not named:
        raise UsageError(f'the results have no cell "{cell_id}"; {suggest(cell_id, [cell.id for cell in cells])}')
    return named


def is_lost(cell: CellResult) -> bool:
    """Whether the cell, or a part of it, should have run and left nothing to reproduce."""
    return cell.status is Status.MISSING or (cell.status is Status.NOT_RUN and bool(cell.exit_code))


def choose(cells: Sequence[CellResult], case: str | None) -> list[Target]:
    ours = [cell for cell in cells if cell.framework]
    foreign = [cell for cell in cells if not cell.framework and not is_lost(cell)]
    targets = _failures(ours) if case is None else _runs_of(case, ours)
    if not targets and foreign and (not ours or any(cell.exit_code for cell in foreign)):
        raise UsageError("JUnit does not say where a test ran; name the results.json of a hookmatrix run")
    if not targets and case is not None and not all(map(is_lost, cells)):
        known = sorted({each.id for cell in ours for each in cell.cases})
        raise UsageError(f'the results have no case "{case}"; {suggest(case, known)}')
    return targets


def _failures(cells: Sequence[CellResult]) -> list[Target]:
    targets = []
    for cell in cells:
        if cell.status is Status.ERROR:
            targets.append(Target(cell, ()))
        elif any(case.script for case in cell.unexpected):
            # A hunt's searches failed only because of these findings, and would take as long again.
            targets.append(Target(cell, [case for case in cell.unexpected if case.script]))
        elif cell.unexpected:
            targets.append(Target(cell, cell.unexpected))
    return targets


def _runs_of(case: str, cells: Sequence[CellResult]) -> list[Target]:
    """Where the case failed, or else everywhere that it ran."""
    targets = [Target(cell, [each for each in cell.cases if case in (each.id, each.label)]) for cell in cells]
    targets = [target for target in targets if target.cases]
    return [target for target in targets if any(each.outcome.unexpected for each in target.cases)] or targets


def findings(target: Target, now: CellResult) -> list[tuple[str, Finding]]:
    if not target.cases:
        return [("the cell", _cell_finding(target.recorded, now))]
    again = {case.label: case for case in now.cases}
    found = [(case.label, _finding(case, again.get(case.label))) for case in target.cases]
    # A pass in a cell that went wrong as a whole, such as on another version, shows nothing.
    if now.status is Status.ERROR and any(case.outcome.executed for case in now.cases):
        found.append(("the cell", Finding.OTHER))
    return found


def _cell_finding(then: CellResult, now: CellResult) -> Finding:
    if now.status is Status.PASSED:
        return Finding.GONE
    if now.status is Status.ERROR and gist(now.reason) == gist(then.reason):
        return Finding.SAME
    return Finding.OTHER


def _finding(then: CaseResult, now: CaseResult | None) -> Finding:
    if now is None:
        return Finding.OTHER
    if now.outcome is Outcome.DIFFERS:
        return Finding.DIFFERS
    if now.outcome is then.outcome is Outcome.UNSUPPORTED:
        return Finding.UNSUPPORTED
    if not now.outcome.unexpected:
        return Finding.GONE if now.outcome.executed or now.outcome is then.outcome else Finding.OTHER
    if then.observation and then.observation.get("kind") == "silent":
        same = alike(then.observed, now.observed)
    else:
        same = gist(then.reason) == gist(now.reason)
    return Finding.SAME if same and (then.outcome, then.kind) == (now.outcome, now.kind) else Finding.OTHER
