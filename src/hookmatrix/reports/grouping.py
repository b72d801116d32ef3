"""A cell's unexpected outcomes as a few groups, for a run that has too many to read."""

from __future__ import annotations

from dataclasses import dataclass

from hookmatrix.results.causes import missing_api
from hookmatrix.results.model import CaseResult, CellResult
from hookmatrix_cell.protocol.outcomes import Outcome


@dataclass(frozen=True)
class Group:
    cause: str
    cases: list[CaseResult]

    @property
    def needs_an_entry(self) -> bool:
        """Whether no hook is at fault, and `propose` can draft what makes these cases expected."""
        case = self.cases[0]
        if case.repeated is False:
            return False
        return case.outcome is Outcome.FIXED or bool(case.failed_control and "kind" in (case.observation or {}))


def groups_of(cell: CellResult) -> list[Group]:
    """Those that blame a hook come first, so that a device's many gaps cannot crowd them out. Then the largest."""
    by_key: dict[tuple[object, ...], list[CaseResult]] = {}
    for case in cell.unexpected:
        by_key.setdefault(_key(case), []).append(case)
    groups = [Group(_cause(cases), cases) for cases in by_key.values()]
    return sorted(groups, key=lambda group: (not _blames_a_hook(group.cases[0]), -len(group.cases)))


def _blames_a_hook(case: CaseResult) -> bool:
    return case.outcome in {Outcome.FAIL, Outcome.CRASH}


def _key(case: CaseResult) -> tuple[object, ...]:
    if case.repeated is False:
        return ("not repeated",)
    if case.outcome is Outcome.FIXED:
        return (case.outcome,)
    observation = case.observation or {}
    # One missing operator can break several features.
    ending = [str(observation[key]) for key in ("exception", "message", "signal", "missing") if key in observation]
    if ending:
        return case.outcome, *ending
    if case.kind and not case.failed_control:
        return case.outcome, case.kind
    return case.outcome, case.failed_control or _first_line(case)


def _cause(cases: list[CaseResult]) -> str:
    case = cases[0]
    if case.repeated is False:
        return "went wrong once, and not in the same way in a second run"
    if case.outcome is Outcome.FIXED:
        return "fixed: an expectation no longer holds"
    ending = _ending(case)
    if case.failed_control and ending:
        return f"error, no hook to blame: {ending}"
    if ending:
        return f"{case.outcome.value}: {ending}"
    if case.kind and not case.failed_control:
        modes = ", ".join(dict.fromkeys(str(each.mode) for each in cases))
        return f"{case.outcome.value}: wrong values with a hook, in {modes}"
    return f"{case.outcome.value}: {_first_line(case)}"


def _ending(case: CaseResult) -> str | None:
    observation = case.observation or {}
    if missing_api(case):
        return f"the framework has no {missing_api(case)}"
    if "signal" in observation:
        return f"the process died of {observation['signal']}"
    if isinstance(case.observed, dict) and "(raised)" in case.observed:
        return str(case.observed["(raised)"])
    return None


def _first_line(case: CaseResult) -> str:
    return (case.reason or "").partition("\n")[0]
