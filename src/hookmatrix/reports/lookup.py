"""The answers of `hookmatrix lookup` as text, Markdown or JSON."""

from __future__ import annotations

import dataclasses
import json
import textwrap
from collections.abc import Mapping, Sequence

from hookmatrix.reports import wording
from hookmatrix.results.categories import category_of
from hookmatrix.results.known.answers import Elsewhere, Working, elsewhere
from hookmatrix.results.known.frameworks import Known, KnownCause

_IN_FULL = 3
_IN_BRIEF = 10
_MOST_WORKING = 5
_MOST_CAUSES_ELSEWHERE = 2
_WORKING = "Behaviours that passed, on the CPU"
_NOTE = "The reviews are model-labelled. `hookmatrix lookup NAME` shows a cause in full, with its script."


def as_json(causes: Sequence[KnownCause], frameworks: Mapping[str, Known]) -> str:
    records = [
        dataclasses.asdict(each.cause)
        | {"kinds": each.kinds, "modes": each.modes, "devices": each.devices}
        | {"others": list(map(dataclasses.asdict, elsewhere(each, frameworks)))}
        for each in causes
    ]
    return json.dumps(records, indent=2)


def as_text(
    causes: Sequence[KnownCause], working: Sequence[Working], frameworks: Mapping[str, Known], *, is_index: bool
) -> str:
    """An index has one line for every cause."""
    if is_index:
        return "\n".join([*map(_title, causes), "", _NOTE])
    blocks = []
    for each in causes[:_IN_FULL]:
        lines = [_title(each), *(f"  {name}: {text}" for name, text in _facts(each, frameworks).items())]
        if each.cause.script and each is causes[0]:
            lines += ["  Script:", textwrap.indent(each.cause.script.rstrip(), "    ")]
        blocks.append("\n".join(lines))
    for title, lines in _lists(causes, working).items():
        blocks.append("\n  ".join([f"{title}:", *lines]))
    return "\n\n".join([*blocks, _NOTE])


def as_markdown(
    causes: Sequence[KnownCause], working: Sequence[Working], frameworks: Mapping[str, Known], *, is_index: bool
) -> str:
    def bullets(lines: Sequence[str]) -> str:
        return "\n".join(f"- {wording.prose(line)}" for line in lines)

    if is_index:
        return "\n\n".join([bullets(list(map(_title, causes))), _NOTE])
    blocks = []
    for each in causes[:_IN_FULL]:
        blocks.append(f"### {wording.prose(_title(each))}")
        blocks.append(bullets([f"{name}: {text}" for name, text in _facts(each, frameworks).items()]))
        if each.cause.script:
            blocks.append(wording.fenced(each.cause.script.rstrip(), "python"))
    for title, lines in _lists(causes, working).items():
        blocks += [f"### {title}", bullets(lines)]
    return "\n\n".join([*blocks, _NOTE])


def _title(known: KnownCause) -> str:
    return f"{known.cause.key} ({known.cause.category.value}): {known.cause.summary}"


def _facts(known: KnownCause, frameworks: Mapping[str, Known]) -> dict[str, str]:
    cause = known.cause
    # What is unsupported has a review too.
    review = category_of(cause.framework, review=cause.review, intended=known.record.intended, library=cause.library)
    facts = {
        "Releases": cause.releases or "all that were tested",
        "Modes": ", ".join(known.modes),
        "Devices": ", ".join(known.devices),
        "Shows as": ", ".join(known.kinds),
        "Review": f"{review.value}. {review.meaning}",
        "Evidence": cause.evidence,
        "Upstream": cause.link,
        "Workaround": cause.workaround,
    }
    for other in elsewhere(known, frameworks):
        facts[f"In {other.framework} {other.version}"] = _outcomes(other)
    return {name: text for name, text in facts.items() if text}


def _outcomes(other: Elsewhere) -> str:
    total = other.passed + sum(other.causes.values())
    if not total:
        return "not tested"
    words = f"passes {other.passed} of {wording.counted(total, 'such case')}"
    if other.causes:
        words += f"; see {', '.join(list(other.causes)[:_MOST_CAUSES_ELSEWHERE])}"
    return words


def _lists(causes: Sequence[KnownCause], working: Sequence[Working]) -> dict[str, list[str]]:
    passed = []
    for each in working[:_MOST_WORKING]:
        line = f"{each.name}: {each.summary} Passed in {_where(each.modes)}."
        if each.exceptions:
            line += f" Not in {_where(each.exceptions)}."
        passed.append(line)
    more = list(map(_title, causes[_IN_FULL : _IN_FULL + _IN_BRIEF]))
    lists = {
        _counted_title("More causes", len(more), len(causes) - _IN_FULL): more,
        _counted_title(_WORKING, len(passed), len(working)): passed,
    }
    return {title: lines for title, lines in lists.items() if lines}


def _where(modes: Mapping[str, Sequence[str]]) -> str:
    return "; ".join(f"{release} ({', '.join(names)})" for release, names in modes.items())


def _counted_title(title: str, shown: int, total: int) -> str:
    return f"{title} ({shown} of {total})" if shown < total else title
