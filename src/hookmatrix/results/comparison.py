"""What changed between two results."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hookmatrix.errors import UsageError
from hookmatrix.results.categories import Category
from hookmatrix.results.causes import Cause, CauseIndex
from hookmatrix.results.model import CaseResult, CellResult, Results, Status
from hookmatrix.settings import SWITCHES, flag
from hookmatrix_cell.protocol.outcomes import DESELECTED, Kind, Outcome, with_one_memory_signal

# `fixed` fails a run, but only because the framework now does better than its expectation says.
_WORKING, _LACKING, _BROKEN = 2, 1, 0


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
    cause: Cause | None = None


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

    @property
    def is_worse(self) -> bool:
        """A case that no longer runs can hide any regression."""
        return any(change.sort in (Sort.REGRESSION, Sort.VANISHED) for change in self.changes)

    def of_sort(self, sort: Sort) -> list[Change]:
        return [change for change in self.changes if change.sort is sort]


def compare_runs(old: Results, new: Results) -> Comparison:
    """Cells are paired by name. Two results of one cell each are paired whatever their names."""
    before, after = ({cell.id: cell for cell in results.cells} for results in (old, new))
    # A side result is no cell of the matrix, so a later run need not have it.
    before = {name: cell for name, cell in before.items() if name in after or not cell.is_side_result} or before
    if len(before) == len(after) == 1:
        before = dict(zip(after, before.values(), strict=True))
    if not before.keys() & after.keys():
        raise UsageError("the two results have no cell in common; to compare two cells, name their own folders")
    changes: list[Change] = []
    packages: list[Moved] = []
    for name in before | after:
        then, now = before.get(name), after.get(name)
        changes += _cell_changes(name, then, now)
        if then and now:
            packages += moved_packages(then, now)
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
    sort = _sort_cell(old, new)
    if sort:
        then = old.status.value if old else None
        now = new.status.value if new else None
        yield Change(sort=sort, cell=name, old=then, new=now, reason=new.reason if new else None)
    if old and new and new.cases:
        yield from _switch_changes(name, old, new)
        yield from _case_changes(name, old, new)


def _switch_changes(name: str, old: CellResult, new: CellResult) -> Iterator[Change]:
    for switch in SWITCHES:
        then, now = getattr(old, switch), getattr(new, switch)
        if then != now:
            # The other two show in the cases. Without the watcher, a finding would only look mended.
            sort = Sort.VANISHED if switch == "watch" and then else Sort.CHANGED
            words = {True: f"with {flag(switch)}", False: f"without {flag(switch)}"}
            yield Change(sort=sort, cell=name, old=words[then], new=words[now])


def _ran(cell: CellResult | None) -> bool:
    return cell is not None and cell.status in (Status.PASSED, Status.FAILED)


def _sort_cell(old: CellResult | None, new: CellResult | None) -> Sort | None:
    if new is None:
        never_ran = old is not None and old.status is Status.NOT_RUN
        return Sort.CHANGED if never_ran else Sort.REGRESSION
    if old is None:
        return Sort.REGRESSION if new.exit_code else Sort.NEW
    if _ran(old) and _ran(new):
        return None
    if _ran(new):
        return Sort.FIX
    if _ran(old) or new.exit_code > old.exit_code:
        return Sort.REGRESSION
    if old.cases and not new.cases:
        return Sort.VANISHED
    return None if old.status is new.status else Sort.CHANGED


def _case_changes(name: str, old: CellResult, new: CellResult) -> Iterator[Change]:
    before = _by_label(old.cases)
    after = _by_label(new.cases)
    index = CauseIndex([old, new])
    for key, case in (before | after).items():
        was, now = before.get(key), after.get(key)
        sort = _sort(was, now)
        # After a run without cases, every case would be listed as new.
        if sort and (old.cases or sort is Sort.REGRESSION):
            cause = index.cause_of(new, now) if now else None
            if was and now and _rank(now) == _WORKING:
                cause = index.cause_of(old, was)
            if cause and cause.category is Category.UNEXPLAINED:
                cause = None
            yield Change(
                sort=sort,
                cell=name,
                id=case.id,
                mode=case.mode,
                old=was.outcome.value if was else None,
                new=now.outcome.value if now else None,
                reason=now.reason if now else None,
                cause=cause,
            )


def _by_label(cases: Sequence[CaseResult]) -> dict[tuple[str, int], CaseResult]:
    """Another tool can name two cases alike. Those are paired from the best down, so that no pass hides a failure."""
    groups: dict[str, list[CaseResult]] = {}
    for case in cases:
        groups.setdefault(case.label, []).append(case)
    return {
        (label, number): case
        for label, group in groups.items()
        for number, case in enumerate(sorted(group, key=_rank, reverse=True))
    }


def _sort(old: CaseResult | None, new: CaseResult | None) -> Sort | None:
    if new is None:
        return Sort.VANISHED
    if old is None:
        return Sort.REGRESSION if _rank(new) == _BROKEN else Sort.NEW
    if _rank(new) < _rank(old):
        return Sort.REGRESSION
    if old.outcome.executed and new.outcome is Outcome.SKIPPED and new.reason == DESELECTED:
        return Sort.VANISHED
    if _rank(new) > _rank(old):
        return Sort.CHANGED if new.outcome is Outcome.SKIPPED else Sort.FIX
    if (old.outcome, old.kind) != (new.outcome, new.kind):
        return Sort.CHANGED
    if old.kind is Kind.CRASHES:
        deaths = {with_one_memory_signal(str(case.observed)) for case in (old, new)}
        if len(deaths) == 1:
            return None
    if _rank(new) != _WORKING and not alike(old.observed, new.observed):
        return Sort.CHANGED
    return None


def _rank(case: CaseResult) -> int:
    if case.outcome in (Outcome.PASS, Outcome.FIXED):
        return _WORKING
    return _BROKEN if case.outcome.unexpected else _LACKING
