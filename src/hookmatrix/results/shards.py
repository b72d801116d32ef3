"""Join the shards of a cell, if they are parts of one and the same test."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence

from hookmatrix.errors import UsageError
from hookmatrix.matrix.selection import strongest
from hookmatrix.results.comparison import moved_packages
from hookmatrix.results.model import CaseResult, CellResult, Status
from hookmatrix.results.request import asked_terms, differences, environment_terms

_BY_GRAVITY = (Status.PASSED, Status.NOT_RUN, Status.FAILED, Status.MISSING, Status.ERROR)
_MOST_DIFFERENCES = 12


def join(parts: Sequence[CellResult]) -> CellResult:
    if len(parts) == 1 and parts[0].shard is None:
        return parts[0]
    parts = sorted(parts, key=_position)
    numbers = {_position(part)[0] for part in parts}
    counts = {_position(part)[1] for part in parts}
    if len(counts) > 1 or len(numbers) < len(parts):
        runs = " and ".join(sorted(part.started or "an unknown time" for part in parts))
        raise UsageError(f"there are several results for {parts[0].id}, from {runs}; merge only one of them")

    statuses = [part.status for part in parts]
    reasons = [f"shard {part.shard}: {part.reason}" for part in parts if part.reason]
    (count,) = counts
    lost = [f"{number}/{count}" for number in range(1, count + 1) if number not in numbers]
    if lost:
        statuses.append(Status.MISSING)
        reasons.append(f"no result came for shard {', '.join(lost)}")
    ran = [part for part in parts if part.collected_hash or part.cases]
    if ran and Status.NOT_RUN in statuses:
        statuses.append(Status.MISSING)
    for other in ran[1:]:
        unlike = _differences(ran[0], other)
        if unlike:
            statuses.append(Status.ERROR)
            reasons.append(
                f"refused to join the shards {ran[0].shard} and {other.shard}, which differ in "
                f"{'; '.join(unlike[:_MOST_DIFFERENCES])}; run them all again, alike"
            )
            break

    first = (ran or parts)[0]
    collected = [label for part in parts for label in part.collected]
    if first.collected_total is not None and not lost and len(ran) == count:
        # Each shard has been held against its own share already.
        first = dataclasses.replace(first, collected_total=len(collected))
    watched = [part.hooks_watched for part in parts if part.hooks_watched is not None]
    if watched:
        first = dataclasses.replace(first, hooks_watched=sum(watched))
    latest = max(parts, key=lambda part: part.started or "")
    return dataclasses.replace(
        first,
        run=latest.run,
        started=latest.started,
        status=max(statuses, key=_BY_GRAVITY.index),
        reason="\n".join(reasons) or None,
        chosen=strongest(*(part.chosen for part in parts)),
        shard=None,
        partial=bool(lost) or any(part.partial for part in parts),
        stale=any(part.stale for part in parts),
        timings=_total_timings(parts),
        collected=collected,
        causes={name: cause for part in parts for name, cause in part.causes.items()},
        sources={key: text for part in parts for key, text in part.sources.items()},
        cases=_all_cases(parts),
    )


def _position(part: CellResult) -> tuple[int, int]:
    number, count = (part.shard or "1/1").split("/")
    return int(number), int(count)


def _differences(one: CellResult, other: CellResult) -> list[str]:
    def terms(part: CellResult) -> dict[str, str]:
        cards = part.cards_leased
        if part.definition:
            # A spare card may have been free for one shard only. The others report the cases that they did not run.
            cards = min(cards, part.definition.card_count)
        rest = {"cases_collected": str(part.collected_hash), "cards_leased": str(cards)}
        return asked_terms(part) | environment_terms(part) | rest

    return [*differences(terms(one), terms(other)), *map(str, moved_packages(one, other))]


def _total_timings(parts: Sequence[CellResult]) -> dict[str, float]:
    timings: dict[str, float] = collections.defaultdict(float)
    for part in parts:
        for phase, seconds in part.timings.items():
            timings[phase] = round(timings[phase] + seconds, 3)
    return dict(timings)


def _all_cases(parts: Sequence[CellResult]) -> list[CaseResult]:
    """A file that fails or skips at collection does so in every shard. It is listed once, at its worst."""
    cases: list[CaseResult] = []
    places: dict[str, int] = {}
    for part in parts:
        collected = set(part.collected)
        for case in part.cases:
            place = None if case.label in collected else places.get(case.label)
            if place is None:
                places[case.label] = len(cases)
                cases.append(case)
            elif case.outcome.unexpected:
                cases[place] = case
    return cases
