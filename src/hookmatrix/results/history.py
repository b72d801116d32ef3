"""In which releases each cause holds."""

from __future__ import annotations

import collections
import enum
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from hookmatrix.results.causes import Cause, CauseIndex
from hookmatrix.results.model import CellResult, Status, status_of, with_extras
from hookmatrix_cell.protocol.outcomes import Outcome


class Step(str, enum.Enum):
    APPEARED = "appeared"
    SPREAD = "spread"
    NARROWED = "narrowed"
    MENDED = "mended"


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What one release did with the cases in which a cause ever shows. Any other of those cases tells nothing."""

    release: str
    showing: frozenset[str]
    working: frozenset[str]
    installs: frozenset[tuple[str, str | None]]
    """What was installed on top of the release."""

    @property
    def known(self) -> bool:
        return bool(self.showing or self.working)


@dataclass(frozen=True, kw_only=True)
class Event:
    step: Step
    before: str
    release: str
    cases: int
    """How many cases ran in both releases and changed."""
    installs_differ: bool
    """If so, the change cannot be put down to the release."""


@dataclass(frozen=True, kw_only=True)
class Timeline:
    cause: Cause
    evidence: list[Evidence]
    """One for each release."""

    @property
    def events(self) -> list[Event]:
        known = [each for each in self.evidence if each.known]
        return [event for old, new in itertools.pairwise(known) for event in _events(old, new)]

    @property
    def gaps(self) -> dict[str, int]:
        """For each release that has any, how many of the cause's cases neither show it nor pass."""
        cases = frozenset[str]().union(*(each.showing for each in self.evidence))
        counts = {each.release: len(cases - each.showing - each.working) for each in self.evidence}
        return {release: count for release, count in counts.items() if count}


@dataclass(frozen=True, kw_only=True)
class History:
    """The releases of one framework on one device, oldest first."""

    framework: str
    device: str
    releases: list[str]
    timelines: list[Timeline]


def version_of(cell: CellResult) -> str | None:
    """The version that ran, or else the one that was asked for."""
    if cell.framework_version:
        return cell.framework_version
    return cell.definition.version if cell.definition else None


def in_version_order(cells: Iterable[CellResult]) -> list[CellResult]:
    """Cells without a readable version come last. Equal versions keep their order."""

    def order(cell: CellResult) -> tuple[bool, Version]:
        try:
            return False, Version(version_of(cell) or "")
        except InvalidVersion:
            return True, Version("0")

    return sorted(cells, key=order)


def by_framework_and_device(cells: Iterable[CellResult]) -> list[list[CellResult]]:
    """Each group is in version order."""
    groups: dict[tuple[str, str], list[CellResult]] = collections.defaultdict(list)
    for cell in cells:
        groups[cell.framework, cell.device].append(cell)
    return [in_version_order(group) for group in groups.values()]


def why_left_out(cell: CellResult) -> str | None:
    """Why a cell says nothing about a release, if so."""
    # A narrowed run in which every case lacks its API is an error, but it does show that the API is missing.
    ran_to_its_end = bool(cell.cases) and (cell.status, cell.reason) == status_of(cell.cases)
    if cell.status not in (Status.PASSED, Status.FAILED) and not ran_to_its_end:
        return f"its status is {cell.status.value}"
    if not cell.framework or not cell.framework_version:
        return "it does not say which framework and version ran"
    if cell.is_hunt:
        return "it is a hunt"
    if cell.is_side_result:
        return "a later run of its cell is there too"
    return None


def histories(cells: Iterable[CellResult]) -> list[History]:
    usable = [cell for cell in cells if why_left_out(cell) is None]
    return [_history(group) for group in by_framework_and_device(usable)]


def _history(cells: Sequence[CellResult]) -> History:
    index = CauseIndex(cells)
    causes: dict[str, Cause] = {}
    showing: dict[str, list[set[str]]] = collections.defaultdict(lambda: [set() for _ in cells])
    for place, cell in enumerate(cells):
        for case in cell.cases:
            cause = index.cause_of(cell, case)
            if cause:
                causes[cause.key] = cause
                showing[cause.key][place].add(case.label)

    releases = _release_names(cells)
    working = [{case.label for case in cell.cases if case.outcome in (Outcome.PASS, Outcome.FIXED)} for cell in cells]
    timelines = []
    for key, cause in causes.items():
        labels = frozenset().union(*showing[key])
        evidence = [
            Evidence(release=release, showing=frozenset(shown), working=labels & worked, installs=_installs(cell))
            for cell, release, shown, worked in zip(cells, releases, showing[key], working, strict=True)
        ]
        timelines.append(Timeline(cause=cause, evidence=evidence))
    timelines.sort(key=lambda timeline: (timeline.cause.rank, timeline.cause.key))
    return History(framework=cells[0].framework, device=cells[0].device, releases=releases, timelines=timelines)


def _installs(cell: CellResult) -> frozenset[tuple[str, str | None]]:
    return frozenset((with_extras(install.spec, install.extras), install.hash) for install in cell.installs)


def _release_names(cells: Sequence[CellResult]) -> list[str]:
    """The versions, with what only some had on top. Equal names are numbered in the order in which they were given."""
    common = frozenset.intersection(*map(_installs, cells))
    plain = [
        " + ".join([str(cell.framework_version), *sorted(spec for spec, _ in _installs(cell) - common)])
        for cell in cells
    ]
    seen: collections.Counter[str] = collections.Counter()
    names = []
    for name in plain:
        seen[name] += 1
        names.append(f"{name} ({seen[name]})" if plain.count(name) > 1 else name)
    return names


def _events(old: Evidence, new: Evidence) -> Iterator[Event]:
    """Only a case that ran in both releases can show a change."""
    event = functools.partial(
        Event, before=old.release, release=new.release, installs_differ=old.installs != new.installs
    )
    broken = old.working & new.showing
    if broken:
        yield event(step=Step.SPREAD if old.showing else Step.APPEARED, cases=len(broken))
    cured = old.showing & new.working
    if cured:
        yield event(step=Step.NARROWED if new.showing else Step.MENDED, cases=len(cured))
