"""What changed between two results."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hookmatrix.errors import UsageError
from hookmatrix.results.model import CaseResult, CellResult, Results, Status
from hookmatrix_cell.protocol.outcomes import Outcome

# `fixed` fails a run, but only because the framework now does better than its expectation says.
_WORKING, _LACKING, _BROKEN = 2, 1, 0
_RAN = (Status.PASSED, Status.FAILED)


class Sort(str, enum.Enum):
    REGRESSION = "regressions"
    FIX = "fixes"
    CHANGED = "changed"
    NEW = "new"
    VANISHED = "vanished"


@dataclass(frozen=True, kw_only=True)
class Change:
    sort: Sort
    cell: str
    id: str | None = None
    """None where the cell as a whole changed."""
    mode: str | None = None
    old: str | None
    new: str | None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Moved:
    cell: str
    package: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        return f"{self.package}: {self.old or 'absent'} -> {self.new or 'absent'}"


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]
    packages: list[Moved]

    def of_sort(self, sort: Sort) -> list[Change]:
        return [change for change in self.changes if change.sort is sort]


def compare(old: Results, new: Results) -> Comparison:
    """Cells are paired by name. Two results of one cell each are paired whatever their names."""
    before, after = ({cell.id: cell for cell in results.cells} for results in (old, new))
    if len(before) == len(after) == 1:
        before = dict(zip(after, before.values(), strict=True))
    if not before.keys() & after.keys():
        raise UsageError("the two results have no cell in common; to compare two cells, name their own folders")
    changes: list[Change] = []
    packages: list[Moved] = []
    for name in before | after:
        then, now = before.get(name), after.get(name)
        changes += _cell_changes(name, then, now)
        packages += moved_packages(then, now) if then and now else []
    return Comparison(changes, packages)


def moved_packages(old: CellResult, new: CellResult) -> list[Moved]:
    if not (old.packages and new.packages):
        return []
    before, after = (cell.packages | {"python": cell.python or ""} for cell in (old, new))
    names = [name for name in sorted(before | after) if before.get(name) != after.get(name)]
    return [Moved(cell=new.id, package=name, old=before.get(name), new=after.get(name)) for name in names]


def alike(one: Any, other: Any) -> bool:
    """Equal as JSON data, allowing for the rounding of another device."""
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-4, abs_tol=1e-6)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(alike, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(alike(one[key], other[key]) for key in one)
    return bool(one == other)


def _cell_changes(name: str, old: CellResult | None, new: CellResult | None) -> Iterator[Change]:
    ran_before, ran_now = (cell is not None and cell.status in _RAN for cell in (old, new))
    if not (ran_before and ran_now):
        then, now = (cell.status.value if cell else None for cell in (old, new))
        if new is None or old is None:
            sort = Sort.VANISHED if new is None else Sort.REGRESSION if new.exit_code else Sort.NEW
        else:
            sort = (
                Sort.FIX
                if ran_now
                else Sort.REGRESSION
                if ran_before or new.exit_code > old.exit_code
                else Sort.CHANGED
            )
        if then != now:
            yield Change(sort=sort, cell=name, old=then, new=now, reason=new.reason if new else None)
    if old and new and new.cases:
        before, after = ({case.label: case for case in cell.cases} for cell in (old, new))
        for label, case in (before | after).items():
            was, has = before.get(label), after.get(label)
            if (found := _sort(was, has)) and (old.cases or found is Sort.REGRESSION):
                then, now = (each.outcome.value if each else None for each in (was, has))
                reason = has.reason if has else None
                yield Change(sort=found, cell=name, id=case.id, mode=case.mode, old=then, new=now, reason=reason)


def _sort(old: CaseResult | None, new: CaseResult | None) -> Sort | None:
    if new is None:
        return Sort.VANISHED
    if old is None:
        return Sort.REGRESSION if _rank(new) == _BROKEN else Sort.NEW
    if _rank(new) < _rank(old):
        return Sort.REGRESSION
    if _rank(new) > _rank(old):
        return Sort.CHANGED if new.outcome is Outcome.SKIPPED else Sort.FIX
    same = (old.outcome, old.kind) == (new.outcome, new.kind) and (
        _rank(new) == _WORKING or alike(old.observed, new.observed)
    )
    return None if same else Sort.CHANGED


def _rank(case: CaseResult) -> int:
    if case.outcome in (Outcome.PASS, Outcome.FIXED):
        return _WORKING
    return _BROKEN if case.outcome.unexpected else _LACKING
