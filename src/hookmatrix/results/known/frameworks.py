"""A framework's causes, from the expectations that ship with hookmatrix, and its outcomes in a recorded run."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from packaging.specifiers import SpecifierSet

from hookmatrix.results.categories import Category, category_of
from hookmatrix.results.causes import Cause, described
from hookmatrix.results.known import behaviours
from hookmatrix.results.model import CaseResult, CauseRecord, CellResult
from hookmatrix.system.resources import HOOK_SUITE, LIBRARY_SUITE
from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.protocol import expectation_file
from hookmatrix_cell.protocol.expectations import Entry, release_of
from hookmatrix_cell.protocol.outcomes import Outcome


@dataclass(frozen=True, kw_only=True)
class KnownCause:
    cause: Cause
    record: CauseRecord
    entries: list[Entry]

    @property
    def kinds(self) -> list[str]:
        return sorted({entry.kind for entry in self.entries if entry.kind})

    @property
    def modes(self) -> list[str]:
        """Empty if an entry holds in every mode."""
        return _limits([entry.scope.modes for entry in self.entries])

    @property
    def devices(self) -> list[str]:
        return _limits([entry.scope.devices for entry in self.entries])

    @property
    def cases(self) -> list[str]:
        return [case for entry in self.entries for case in entry.scope.cases]


@dataclass(frozen=True, kw_only=True)
class Known:
    causes: list[KnownCause]
    cell: CellResult


def known_frameworks(versions: Mapping[str, str] | None = None) -> dict[str, Known]:
    """For a framework with a version, only what holds in that release."""
    found = {}
    for framework, cell in behaviours.read().items():
        version = (versions or {}).get(framework)
        causes = known_causes(framework, version)
        records = {each.cause.name or "": each.record for each in causes}
        cases = _still_true(cell, causes, version or cell.framework_version or "")
        found[framework] = Known(causes=causes, cell=dataclasses.replace(cell, cases=cases, causes=records))
    return found


def known_causes(framework: str, version: str | None = None) -> list[KnownCause]:
    paths = [suite / "expectations" / f"{framework}.toml" for suite in (LIBRARY_SUITE, HOOK_SUITE)]
    files = [expectation_file.read(path, FRAMEWORKS, SpecifierSet) for path in paths if path.exists()]
    # The libraries' file repeats only the name and the summary of a cause that the hook suite describes.
    tables = {name: table for file in files for name, table in file.causes.items()}
    causes = []
    for name, table in tables.items():
        entries = [entry for file in files for entry in file.entries if entry.cause == name]
        ranges = list({str(entry.scope.versions): dict(entry.scope.versions) for entry in entries}.values())
        fields = {key: value for key, value in vars(table).items() if key not in ("name", "script_path")}
        record = CauseRecord(**fields, versions=ranges if all(ranges) else [])
        category = category_of(framework, review=table.review, intended=table.intended, library=table.library)
        if not any(entry.scope.cases and entry.kind != "unsupported" for entry in entries):
            category = Category.UNSUPPORTED
        if version:
            entries = [entry for entry in entries if _holds_in(entry, framework, version)]
        if entries:
            causes.append(
                KnownCause(cause=described(framework, name, record, category), record=record, entries=entries)
            )
    return causes


def _holds_in(entry: Entry, framework: str, version: str) -> bool:
    return SpecifierSet(entry.scope.versions.get(framework, "")).contains(release_of(version) or version)


def _limits(lists: Sequence[Sequence[str]]) -> list[str]:
    if not all(lists):
        return []
    return list(dict.fromkeys(name for names in lists for name in names))


def _still_true(cell: CellResult, causes: Sequence[KnownCause], version: str) -> list[CaseResult]:
    """The expectations may be newer than the run, or be asked of another release. What they contradict is unknown."""
    names = {each.cause.name for each in causes}
    wrong_in: dict[str, set[str]] = collections.defaultdict(set)
    spec = FRAMEWORKS[cell.framework]
    for entry in [entry for each in causes for entry in each.entries]:
        scope = entry.scope
        is_elsewhere = scope.versions.keys() - {cell.framework} or (scope.devices and cell.device not in scope.devices)
        if is_elsewhere or not _holds_in(entry, cell.framework, version):
            continue
        modes = [mode for mode in spec.mode_names if set(spec.lineage(mode)) & set(scope.modes)]
        for case in scope.cases:
            wrong_in[case].update(modes or spec.mode_names)

    def is_outdated(case: CaseResult) -> bool:
        if case.outcome is not Outcome.PASS:
            return case.cause not in names
        return any(case.mode in wrong_in.get(name, ()) for name in (case.id, behaviours.behaviour_of(case.id)))

    unknown: dict[str, Any] = {"outcome": Outcome.SKIPPED, "kind": None, "cause": None, "reason": "Not known here."}
    return [dataclasses.replace(case, **unknown) if is_outdated(case) else case for case in cell.cases]
