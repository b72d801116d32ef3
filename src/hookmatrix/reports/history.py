"""The history of each cause as text, Markdown or JSON."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Sequence

from hookmatrix.reports import wording
from hookmatrix.reports.terminal import for_terminal
from hookmatrix.results.history import Evidence, History, Step, Timeline

_LEGEND = (
    'Under each release: "yes" if all of the cause\'s cases that ran show it, "no" if none does, '
    '"?" if none could tell.'
)


def as_json(histories: Sequence[History]) -> str:
    def record(timeline: Timeline) -> dict[str, object]:
        cause = timeline.cause
        releases = {
            each.release: {"showing": sorted(each.showing), "working": sorted(each.working)}
            for each in timeline.evidence
        }
        return {
            "name": cause.name,
            "category": cause.category,
            "summary": cause.summary,
            "link": cause.link,
            "review": cause.review,
            "evidence": cause.evidence,
            "releases": releases,
            "events": [dataclasses.asdict(event) for event in timeline.events],
        }

    data = [
        {
            "framework": history.framework,
            "device": history.device,
            "releases": history.releases,
            "causes": [record(timeline) for timeline in history.timelines],
        }
        for history in histories
    ]
    return json.dumps({"schema": 1, "histories": data}, indent=2)


def as_text(histories: Sequence[History]) -> str:
    blocks = []
    for history in histories:
        for title, timelines in _sections(history):
            blocks.append("\n".join([title, *_text_table(history, timelines)]))
    return for_terminal("\n\n".join([*blocks, _LEGEND]))


def as_markdown(histories: Sequence[History]) -> str:
    blocks = []
    for history in histories:
        for title, timelines in _sections(history):
            rows = [
                [wording.cause_title(timeline.cause), *map(state, timeline.evidence), story(timeline)]
                for timeline in timelines
            ]
            blocks.append(f"### {wording.in_markdown(title)}")
            if rows:
                blocks.append(wording.markdown_table(["Cause", *history.releases, "Change"], rows))
    return "\n\n".join([*blocks, _LEGEND])


def state(evidence: Evidence) -> str:
    if evidence.showing and evidence.working:
        return f"{len(evidence.showing)} of {len(evidence.showing | evidence.working)}"
    if evidence.showing:
        return "yes"
    return "no" if evidence.working else "?"


def story(timeline: Timeline) -> str:
    """Where a cause appeared and where it was mended, or else why that cannot be told."""
    phrases = []
    for event in timeline.events:
        phrase = f"{event.step.value} between {event.before} and {event.release}"
        if event.step in (Step.SPREAD, Step.NARROWED):
            phrase += f" ({wording.counted(event.cases, 'case')})"
        if event.installs_differ:
            phrase += ", but what --install added differs, and may be the cause"
        phrases.append(phrase)
    if not phrases:
        phrases = [f"{wording.counted(count, 'case')} not judged in {name}" for name, count in timeline.gaps.items()]
    return "; ".join(phrases)


def _sections(history: History) -> Iterator[tuple[str, list[Timeline]]]:
    where = f"{history.framework} on {history.device}"
    changed = [timeline for timeline in history.timelines if timeline.events]
    unknown = [timeline for timeline in history.timelines if not timeline.events and timeline.gaps]
    others = [timeline for timeline in history.timelines if not timeline.events and not timeline.gaps]
    if len(history.releases) > 1:
        yield f"{where}: {wording.counted(len(changed), 'cause')} changed", changed
    if unknown:
        yield f"{where}: {wording.counted(len(unknown), 'cause')} could not be compared in full", unknown
    if others:
        yield f"{where}: no change seen in {wording.counted(len(others), 'cause')}", others
    elif len(history.releases) == 1:
        yield f"{where}: no difference in {history.releases[0]}", []


def _text_table(history: History, timelines: Sequence[Timeline]) -> Iterator[str]:
    if not timelines:
        return
    states = [[state(each) for each in timeline.evidence] for timeline in timelines]
    widths = [max(map(len, column)) for column in zip(history.releases, *states, strict=True)]

    def line(columns: Sequence[str], last: str) -> str:
        padded = [text.ljust(width) for text, width in zip(columns, widths, strict=True)]
        return "  " + "  ".join([*padded, last])

    yield line(history.releases, "Cause")
    for timeline, row in zip(timelines, states, strict=True):
        yield line(row, wording.cause_title(timeline.cause))
        if story(timeline):
            yield line([""] * len(widths), f"  {story(timeline)}")
