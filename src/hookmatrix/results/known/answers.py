"""The causes and the working behaviours that answer a query."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from hookmatrix.results.known import search
from hookmatrix.results.known.behaviours import behaviour_of
from hookmatrix.results.known.frameworks import Known, KnownCause
from hookmatrix.results.model import CaseResult
from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.protocol.modes import Family
from hookmatrix_cell.protocol.outcomes import Outcome

_TITLE, _DETAIL, _MENTION = 4, 2, 1
# What scores less than this share of the best answer is left out.
_LEAST_SHARE = 0.3


@dataclass(frozen=True, kw_only=True)
class Elsewhere:
    """What another framework did with the cases of a cause, in modes of the same family."""

    framework: str
    version: str | None
    passed: int
    causes: dict[str, int]
    """How many of the cases met each of its own causes."""


@dataclass(frozen=True, kw_only=True)
class Working:
    name: str
    summary: str
    modes: dict[str, list[str]]
    """For each release that ran, the modes in which all of the behaviour's cases passed."""
    exceptions: dict[str, list[str]]
    """Likewise, the modes in which it ran and some case did not pass."""


def causes_for(words: str, frameworks: Mapping[str, Known], only: str | None) -> list[KnownCause]:
    """The best match first. A cause's whole name finds it alone."""
    causes = [each for name, known in frameworks.items() if only in (None, name) for each in known.causes]
    named = [each for each in causes if words in (each.cause.name, each.cause.key)]
    if named:
        return named
    query = search.parse(words)
    if words and not (query.terms or query.frameworks):
        return []
    if query.frameworks and not only:
        causes = [each for each in causes if each.cause.framework in query.frameworks]
    scores = search.scores(query, list(map(_texts, causes)))

    def order(place: int) -> tuple[float, bool, bool, int]:
        # Among equals, first what others have reported upstream, and then what is hard to notice.
        each = causes[place]
        return -scores[place], not each.cause.link, "silent" not in each.kinds, -len(each.cases)

    return [causes[place] for place in sorted(_good_places(scores), key=order)]


def working_for(words: str, frameworks: Mapping[str, Known], only: str | None) -> list[Working]:
    """The best match first. The words of a mode, such as torch.compile, find only what passed in it."""
    query = search.parse(words)
    if not query.terms:
        return []
    wanted = [only] if only else query.frameworks or list(frameworks)
    cases: dict[tuple[str, str, str], list[CaseResult]] = collections.defaultdict(list)
    for framework in wanted:
        for case in frameworks[framework].cell.cases:
            cases[behaviour_of(case.id), framework, case.mode or ""].append(case)

    found: dict[str, Working] = {}
    details: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for (name, framework, mode), group in cases.items():
        working = found.setdefault(name, Working(name=name, summary=group[0].summary or "", modes={}, exceptions={}))
        release = f"{framework} {frameworks[framework].cell.framework_version}"
        if any(case.outcome is not Outcome.PASS for case in group):
            working.exceptions.setdefault(release, []).append(mode)
            continue
        working.modes.setdefault(release, []).append(mode)
        # A parameter such as [forward] stands for a forward hook.
        parameters = [f"{case.id.removeprefix(name)} hook" for case in group]
        details[name] |= dict.fromkeys([group[0].topic or "", *parameters, *_mode_words(framework, [mode])])

    behaviours = [each for each in found.values() if each.modes]
    texts = [{_TITLE: f"{each.name} {each.summary}", _DETAIL: " ".join(details[each.name])} for each in behaviours]
    # A part of the words would be a claim about something that was not asked.
    scores = search.scores(query, texts, least_share=1)
    return [behaviours[place] for place in sorted(_good_places(scores), key=lambda place: -scores[place])]


def elsewhere(known: KnownCause, frameworks: Mapping[str, Known]) -> list[Elsewhere]:
    own = known.cause.framework
    ran = [case for case in frameworks[own].cell.cases if case.cause == known.cause.name]
    places = {(case.id, _family(own, case.mode)) for case in ran}
    for entry in known.entries:
        families = {_family(own, mode) for mode in entry.scope.modes} or {Family.EAGER}
        places |= {(name, family) for name in entry.scope.cases for family in families}
    names = {name for name, _ in places}

    others = []
    for framework, other in frameworks.items():
        if framework == own:
            continue
        alike = [case for case in other.cell.cases if case.id in names]
        cases = [case for case in alike if (case.id, _family(framework, case.mode)) in places]
        causes = collections.Counter(case.cause for case in cases if case.cause)
        passed = sum(case.outcome is Outcome.PASS for case in cases)
        version = other.cell.framework_version
        others.append(Elsewhere(framework=framework, version=version, passed=passed, causes=dict(causes.most_common())))
    return others


def _family(framework: str, mode: str | None) -> Family:
    return FRAMEWORKS[framework].mode(mode or "").family


def _good_places(scores: Sequence[float]) -> list[int]:
    least = max(scores, default=0) * _LEAST_SHARE
    return [place for place, score in enumerate(scores) if score > least]


def _mode_words(framework: str, modes: Iterable[str]) -> list[str]:
    return [f"{mode} {FRAMEWORKS[framework].mode(mode).api}" for mode in modes]


def _texts(known: KnownCause) -> search.Texts:
    cause = known.cause
    modes = _mode_words(cause.framework, {mode for entry in known.entries for mode in entry.scope.modes})
    details = [cause.workaround, cause.link, cause.library, *known.kinds, *known.devices, *modes]
    for entry in known.entries:
        details += [entry.reason, entry.exception, entry.message, entry.warning, entry.signal, entry.missing]
        details += entry.scope.features
    return {
        _TITLE: f"{cause.name} {cause.summary}",
        _DETAIL: " ".join(filter(None, details)),
        _MENTION: " ".join(filter(None, [cause.evidence, cause.script, *known.cases])),
    }
