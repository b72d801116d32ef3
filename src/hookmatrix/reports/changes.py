"""A comparison as text, Markdown or JSON."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator

from hookmatrix.reports.terminal import for_terminal
from hookmatrix.reports.wording import in_markdown
from hookmatrix.results.comparison import Change, Comparison, Sort
from hookmatrix_cell.protocol.job import label

_NOTHING = "Nothing changed."
Row = tuple[str, str, str, str, str]


def as_json(comparison: Comparison) -> str:
    def record(change: Change) -> dict[str, object]:
        return {key: value for key, value in dataclasses.asdict(change).items() if key != "sort"}

    data = {sort.value: list(map(record, comparison.of_sort(sort))) for sort in Sort}
    return json.dumps({"schema": 1, **data, "packages": list(map(dataclasses.asdict, comparison.packages))}, indent=2)


def as_text(comparison: Comparison) -> str:
    blocks = [
        "\n".join(
            [
                title,
                *(f"  {cell}: {what}: {old} -> {new}" + (note and f" ({note})") for cell, what, old, new, note in rows),
            ]
        )
        for title, rows in _sections(comparison)
    ]
    return for_terminal("\n\n".join(blocks)) or _NOTHING


def as_markdown(comparison: Comparison) -> str:
    head = ["| Cell | What | Old | New | Note |", "|---|---|---|---|---|"]
    blocks = [
        "\n".join([f"### {title}\n", *head, *(f"| {' | '.join(map(in_markdown, row))} |" for row in rows)])
        for title, rows in _sections(comparison)
    ]
    return "\n\n".join(blocks) or _NOTHING


def _sections(comparison: Comparison) -> Iterator[tuple[str, list[Row]]]:
    sections = {sort.value: list(map(_row, comparison.of_sort(sort))) for sort in Sort}
    sections["packages"] = [(m.cell, m.package, m.old or "absent", m.new or "absent", "") for m in comparison.packages]
    return ((f"{name.capitalize()} ({len(rows)})", rows) for name, rows in sections.items() if rows)


def _row(change: Change) -> Row:
    what = label(change.id, change.mode) if change.id else "the cell"
    note = (change.reason or "").partition("\n")[0][:200]
    return change.cell, what, change.old or "absent", change.new or "absent", note
