"""A comparison as text, Markdown or JSON."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator

from hookmatrix.reports import wording
from hookmatrix.reports.terminal import for_terminal
from hookmatrix.results.causes import Cause
from hookmatrix.results.comparison import Change, Comparison, Sort
from hookmatrix_cell.protocol.job import label

_NOTHING = "Nothing changed."
_HEADING = ("Cell", "What", "Old", "New", "Note")
Row = tuple[str, str, str, str, str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Section:
    title: str
    loose: list[Row]
    """The changes without a known cause."""
    groups: list[tuple[str, str, list[Row]]]
    """For each cause: a title, the evidence for its review, and its changes."""


def as_json(comparison: Comparison) -> str:
    def record(change: Change) -> dict[str, object]:
        data = {key: value for key, value in vars(change).items() if key not in ("sort", "cause")}
        cause = change.cause
        if cause:
            data["cause"] = {key: getattr(cause, key) for key in ("name", "category", "summary", "review", "evidence")}
        return data

    data = {sort.value: list(map(record, comparison.of_sort(sort))) for sort in Sort}
    return json.dumps({"schema": 1, **data, "packages": list(map(dataclasses.asdict, comparison.packages))}, indent=2)


def as_text(comparison: Comparison) -> str:
    blocks = []
    for section in _sections(comparison):
        lines = [section.title, *(f"  {_line(row)}" for row in section.loose)]
        for title, evidence, rows in section.groups:
            lines.append(f"  {title}")
            lines += [f"    {line}" for line in [evidence, *map(_line, rows)] if line]
        blocks.append("\n".join(lines))
    return for_terminal("\n\n".join(blocks)) or _NOTHING


def as_markdown(comparison: Comparison) -> str:
    blocks = []
    for section in _sections(comparison):
        blocks.append(f"### {section.title}")
        if section.loose:
            blocks.append(wording.markdown_table(_HEADING, section.loose))
        for title, evidence, rows in section.groups:
            blocks += [f"#### {wording.in_markdown(title)}", wording.in_markdown(evidence)]
            blocks.append(wording.markdown_table(_HEADING, rows))
    return "\n\n".join(filter(None, blocks)) or _NOTHING


def _sections(comparison: Comparison) -> Iterator[_Section]:
    for sort in Sort:
        changes = comparison.of_sort(sort)
        if changes:
            yield _section(sort, changes)
    rows = [(m.cell, m.package, m.old or "absent", m.new or "absent", "") for m in comparison.packages]
    if rows:
        yield _Section(title=f"Packages ({len(rows)})", loose=rows, groups=[])


def _section(sort: Sort, changes: list[Change]) -> _Section:
    loose = []
    causes: dict[str, Cause] = {}
    rows: dict[str, list[Row]] = {}
    for change in changes:
        if change.cause is None:
            loose.append(_row(change, (change.reason or "").partition("\n")[0][:200]))
        else:
            causes[change.cause.key] = change.cause
            rows.setdefault(change.cause.key, []).append(_row(change, ""))

    groups = []
    for cause in sorted(causes.values(), key=lambda cause: (cause.rank, -len(rows[cause.key]))):
        title = f"{wording.cause_title(cause)} ({wording.counted(len(rows[cause.key]), 'case')})"
        groups.append((title, wording.evidence(cause), rows[cause.key]))

    count = str(len(changes))
    if groups and loose:
        count += f", of which {len(changes) - len(loose)} from {wording.counted(len(groups), 'cause')}"
    elif groups:
        count += f", from {wording.counted(len(groups), 'cause')}"
    return _Section(title=f"{sort.value.capitalize()} ({count})", loose=loose, groups=groups)


def _row(change: Change, note: str) -> Row:
    what = label(change.id, change.mode) if change.id else "the cell"
    return change.cell, what, change.old or "absent", change.new or "absent", note


def _line(row: Row) -> str:
    cell, what, old, new, note = row
    line = f"{cell}: {what}: {old} -> {new}"
    return f"{line} ({note})" if note else line
