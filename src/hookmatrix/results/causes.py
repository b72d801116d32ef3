"""Why a case did not pass. Many cases share one cause, so reports group by it."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable
from dataclasses import dataclass

from hookmatrix.results.categories import Category, category_of
from hookmatrix.results.model import CaseResult, CauseRecord, CellResult
from hookmatrix_cell.protocol.expectations import WITHOUT_HOOKS, Review
from hookmatrix_cell.protocol.hunt import SEARCH
from hookmatrix_cell.protocol.outcomes import Kind, Outcome, with_one_memory_signal

_RECORDED = (Outcome.DIFFERS, Outcome.UNSUPPORTED)
_Symptom = tuple[str | None, ...]


@dataclass(frozen=True, kw_only=True)
class Cause:
    framework: str
    category: Category
    summary: str
    name: str | None = None
    """None where no expectation names the cause. The summary then tells it from others."""
    link: str | None = None
    review: Review = "not-reviewed"
    evidence: str | None = None
    library: str | None = None
    workaround: str | None = None
    script: str | None = None
    releases: str | None = None
    """Where the expectations say that it holds, such as "torch >=2.13". None if they set no limit."""

    @property
    def key(self) -> str:
        """The same in every result that has this cause."""
        if self.name:
            return f"{self.framework}/{self.name}"
        return f"{self.framework}/{self.category.value}/{self.summary}"

    @property
    def rank(self) -> int:
        return list(Category).index(self.category)


def missing_api(case: CaseResult) -> str | None:
    missing = (case.observation or {}).get("missing")
    return missing if isinstance(missing, str) else None


def recorded_cause(cell: CellResult, case: CaseResult) -> Cause | None:
    """The cause of a `differs` or an `unsupported`. Without a named one, the expectation's reason stands for it."""
    if case.outcome not in _RECORDED:
        return None
    record = cell.causes.get(case.cause or "")
    name = case.cause
    if record is None:
        record = CauseRecord(summary=case.reason or "No reason was recorded.", link=case.link)
        name = None
    intended = record.intended if case.intended is None else case.intended
    category = category_of(cell.framework, review=record.review, intended=intended, library=record.library)
    if case.outcome is Outcome.UNSUPPORTED:
        category = Category.UNSUPPORTED
    return described(cell.framework, name, record, category)


def described(framework: str, name: str | None, record: CauseRecord, category: Category) -> Cause:
    return Cause(
        framework=framework,
        category=category,
        summary=record.summary,
        name=name,
        link=record.link,
        review=record.review or "not-reviewed",
        evidence=record.evidence,
        library=record.library,
        workaround=record.workaround,
        script=record.script,
        releases=_releases(record.versions),
    )


def causes_in(cell: CellResult) -> list[tuple[Cause, list[CaseResult]]]:
    """The recorded causes of a cell with their cases: defects first, and among those the silent ones."""
    causes: dict[str, Cause] = {}
    cases: dict[str, list[CaseResult]] = collections.defaultdict(list)
    for case in cell.cases:
        cause = recorded_cause(cell, case)
        if cause is None:
            continue
        # A cause can also make other cases unsupported. It is listed at its gravest.
        if cause.key not in causes or cause.rank < causes[cause.key].rank:
            causes[cause.key] = cause
        cases[cause.key].append(case)

    def order(cause: Cause) -> tuple[int, bool, int]:
        silent = any(case.kind is Kind.SILENT for case in cases[cause.key])
        return cause.rank, not silent, -len(cases[cause.key])

    return [(cause, cases[cause.key]) for cause in sorted(causes.values(), key=order)]


class CauseIndex:
    """The causes in several results of one framework, such as those of its releases.

    A release that the expectations do not cover has plain failures. Such a case takes the cause that it has in another
    result, provided that it goes wrong in the same way there: a missing API is no evidence of a wrong value.
    """

    def __init__(self, cells: Iterable[CellResult]) -> None:
        self._by_key: dict[str, Cause] = {}
        self._by_symptom: dict[_Symptom, Cause] = {}
        for cell in cells:
            for cause, cases in causes_in(cell):
                self._by_key[cause.key] = cause
                for case in cases:
                    known = self._by_symptom.get(_symptom(cell, case))
                    if known is None or cause.name or not known.name:
                        self._by_symptom[_symptom(cell, case)] = cause

    def cause_of(self, cell: CellResult, case: CaseResult) -> Cause | None:
        """None if the case worked, or showed nothing about the framework."""
        if case.outcome is Outcome.PASS:
            return None
        own = recorded_cause(cell, case)
        if own is None and not _departs(cell, case):
            return None
        if own and own.name:
            return self._by_key[own.key]
        elsewhere = self._by_symptom.get(_symptom(cell, case))
        if elsewhere and (own is None or elsewhere.name):
            return self._by_key[elsewhere.key]
        return own or _unrecorded_cause(cell, case)


def _releases(versions: list[dict[str, str]]) -> str | None:
    ranges = [" with ".join(f"{package} {limits}" for package, limits in each.items()) for each in versions]
    return "; or ".join(ranges) or None


def _symptom(cell: CellResult, case: CaseResult) -> _Symptom:
    observation = case.observation or {}
    ending = [with_one_memory_signal(str(observation.get(key))) for key in ("exception", "signal", "missing")]
    if case.failed_control:
        # All the cases of a feature share its control, so the case's name says nothing about why that failed.
        ending.append(str(observation.get("message")))
    return cell.framework, case.label, case.kind, case.failed_control, *ending


def _departs(cell: CellResult, case: CaseResult) -> bool:
    """Whether an unexpected outcome is the framework's doing, as opposed to a timeout or a mistake in the case."""
    if not cell.framework or case.topic == SEARCH or not case.outcome.unexpected:
        return False
    if case.failed_control:
        return True
    return case.outcome in (Outcome.FAIL, Outcome.CRASH) and bool(case.kind or missing_api(case))


def _unrecorded_cause(cell: CellResult, case: CaseResult) -> Cause:
    missing = missing_api(case)
    if missing:
        return Cause(framework=cell.framework, category=Category.UNSUPPORTED, summary=f"Missing API: {missing}")
    if case.failed_control == WITHOUT_HOOKS:
        summary = "Without any hook too: " + (case.reason or "").partition("\n")[0]
    elif case.failed_control:
        summary = f"{case.failed_control} fails without any hook."
    else:
        summary = _what_goes_wrong(case)
    return Cause(framework=cell.framework, category=Category.UNEXPLAINED, summary=summary)


def _what_goes_wrong(case: CaseResult) -> str:
    """The same words for cases that go wrong in the same way, whatever their tests are called."""
    observation = case.observation or {}
    if case.kind is Kind.CRASHES:
        return f"The process dies of {observation.get('signal', 'an unknown cause')}."
    if case.kind is Kind.RAISES:
        raised = case.observed.get("(raised)") if isinstance(case.observed, dict) else None
        first_line = str(raised or observation.get("exception", "an error")).partition("\n")[0]
        # Sizes and addresses differ from case to case.
        return "Raises " + re.sub(r"\b(0x[0-9a-f]+|\d+)\b", "N", first_line)
    words = "A wrong result, with no error"
    if case.kind is Kind.WARNS:
        words = "A wrong result, with a warning"
    if case.mode:
        words += f", in {case.mode} mode"
    wrong = observation.get("observed")
    if wrong and isinstance(wrong, dict):
        words += f": {', '.join(sorted(wrong))}"
    return f"{words}."
