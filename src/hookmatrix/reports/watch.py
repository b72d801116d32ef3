"""The report of `hookmatrix watch`, as text and as JSON."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

from rich.table import Table

from hookmatrix.reports.terminal import console, for_terminal
from hookmatrix_cell.protocol.watch_log import MOST_TARGETS, Row, Sighting
from hookmatrix_cell.protocol.watch_review import HOW_TO_ACCEPT, Review, describe, known_cause, short_line

_WIDEST_TARGETS = 48
_ALWAYS_UNSEEN = (
    "Whether values are right. To check those, compare your results with those of the same model in eager mode.",
    "Hooks on graph nodes and saved tensors, hooks that compiled code registers, and those of a saved or traced model.",
)


def print_report(review: Review, verdict: str) -> None:
    screen = console(stderr=True)
    if review.rows:
        screen.print("\nHooks", style="bold")
        screen.print(_table(review.rows))
    for title, style, sightings in (("Notes", "bold", review.notes), ("Findings", "bold red", review.findings)):
        if sightings:
            screen.print(f"\n{title}", style=style)
        for sighting in sightings:
            headline, *lines = describe(sighting)
            screen.print(for_terminal(f"  {headline}"), style=style, soft_wrap=True)
            screen.print(for_terminal(textwrap.indent("\n".join(lines), "    ")), soft_wrap=True)
    if review.findings:
        screen.print(f"  {HOW_TO_ACCEPT}", soft_wrap=True)
    screen.print("\nNot seen", style="bold")
    for text in _not_seen(review):
        screen.print(for_terminal(f"  {text}"), soft_wrap=True)
    screen.print(for_terminal(f"\nhookmatrix watch: {verdict}"), style="bold", soft_wrap=True)


def as_json(review: Review) -> dict[str, Any]:
    return {
        "hooks": [_row_as_json(row) for row in review.rows],
        "findings": [_sighting_as_json(sighting) for sighting in review.findings],
        "notes": [_sighting_as_json(sighting) for sighting in review.notes],
        "accepted": [_sighting_as_json(sighting) for sighting in review.accepted],
        "not_seen": _not_seen(review),
    }


def _not_seen(review: Review) -> list[str]:
    return [*(limit.text for limit in review.limits), *_ALWAYS_UNSEEN]


def _table(rows: Sequence[Row]) -> Table:
    table = Table(box=None, padding=(0, 0, 0, 2))
    for title in ("Your line", "Library's line", "Kind", "On", "Calls", "Still there"):
        table.add_column(title, overflow="fold", justify="right" if title == "Calls" else "left")
    for row in rows:
        kind = row.kind.removeprefix("register_").removesuffix("_hook")
        calls = str(row.calls) if row.all_calls_counted else f"{row.calls} seen"
        user_line = short_line(row.place.user_file, row.place.user_line)
        cells = (user_line, _library_line(row), "tensor" if kind == "hook" else kind, _targets(row), calls, _end(row))
        table.add_row(*map(for_terminal, cells))
    return table


def _library_line(row: Row) -> str:
    if row.via:
        return short_line(*row.via.rsplit(":", 1))
    if (row.place.file, row.place.line) != (row.place.user_file, row.place.user_line):
        return short_line(row.place.file, row.place.line)
    return ""


def _targets(row: Row) -> str:
    everything = ", ".join(row.targets)
    if len(row.targets) < 2 or len(everything) <= _WIDEST_TARGETS:
        return everything
    more = "many" if len(row.targets) >= MOST_TARGETS else len(row.targets) - 1
    return f"{row.targets[0]} and {more} more"


def _end(row: Row) -> str:
    counts = {"yes": row.remaining, "removed": row.removed, "freed": row.freed}
    if row.registered == 1:
        return "".join(word for word, count in counts.items() if count)
    return ", ".join(f"{word} ({count})" for word, count in counts.items() if count)


def _row_as_json(row: Row) -> dict[str, Any]:
    fields = {name: value for name, value in vars(row).items() if name not in ("place", "function", "is_loaded")}
    return {**row.place._asdict(), **fields, "via": row.via or None, "remaining": row.remaining}


def _sighting_as_json(sighting: Sighting) -> dict[str, Any]:
    cause = known_cause(sighting)
    return {
        **sighting.place._asdict(),
        "kind": sighting.kind.value,
        "framework": sighting.framework,
        "hook": sighting.hook,
        "target": sighting.target,
        "message": sighting.message,
        **{f"at_{name}": value for name, value in sighting.at._asdict().items()},
        "cause": sighting.cause,
        **{name: cause.get(name) for name in ("summary", "workaround", "link")},
    }
