"""The phrases that every report shares."""

from __future__ import annotations

import collections
import json
import re
from collections.abc import Sequence
from typing import Any

from hookmatrix.errors import ExitCode
from hookmatrix.results.categories import Category
from hookmatrix.results.causes import Cause, causes_in
from hookmatrix.results.model import CaseResult, CellResult, Earlier, Results, Status
from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.protocol.expectations import WITHOUT_HOOKS
from hookmatrix_cell.protocol.hook_table import hook_table
from hookmatrix_cell.protocol.outcomes import REPEATED, Outcome
from hookmatrix_cell.protocol.stack import Stack

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """With control characters written out, so that they reach no terminal and no XML parser."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def cause_title(cause: Cause) -> str:
    name = f" {cause.name}" if cause.name else ""
    summary = value(cause.summary.partition("\n")[0], 300)
    return f"{cause.category.value}{name}: {summary}"


def cause_tally(cell: CellResult) -> str:
    """How many causes lie behind a cell's recorded differences. Empty if it has none."""
    counts = collections.Counter(cause.category for cause, _ in causes_in(cell))
    parts = []
    for category in Category:
        if not counts[category] or category is Category.UNSUPPORTED:
            continue
        if category in (Category.DEFECT, Category.DESIGN):
            parts.append(counted(counts[category], category.value))
        else:
            parts.append(f"{counts[category]} {category.value}")
    if len(parts) > 1:
        return f"{', '.join(parts[:-1])} and {parts[-1]}"
    return "".join(parts)


def evidence(cause: Cause) -> str:
    """What the review of a cause rests on. Empty if there is none."""
    return f"Evidence: {value(cause.evidence)}" if cause.evidence else ""


def modes_not_run(cell: CellResult) -> list[str]:
    """The modes that the matrix left out, and those that pytest's arguments did. None for a cell that ran nothing."""
    if not cell.cases:
        return []
    ran = {case.mode for case in cell.cases}
    if not cell.partial or cell.definition is None or ran == {None}:
        return cell.modes_not_run
    offered = cell.definition.modes
    if not offered and cell.framework in FRAMEWORKS:
        stack = Stack(framework=cell.framework, device=cell.device, device_type=cell.definition.device_type)
        offered = [*FRAMEWORKS[cell.framework].on(stack).mode_names, *cell.definition.extra_modes]
    return [mode for mode in dict.fromkeys([*offered, *cell.modes_not_run]) if mode not in ran]


def settings(cell: CellResult) -> str:
    """The framework's settings that the cell ran under. Empty if there were none."""
    return ", ".join(f"{name} = {value}" for name, value in cell.settings.items())


def hook_tables(cell: CellResult) -> dict[str, list[list[str]]]:
    """By title, a table of hooks by modes for each test of the user's that compared a model with eager mode."""
    if cell.suite and cell.suite.builtin:  # it would have hundreds
        return {}
    by_case: dict[str, dict[str, dict[str, str]]] = collections.defaultdict(dict)
    for case in cell.cases:
        if case.mode:
            by_case[case.id][case.mode] = case.hooks or {}
    return {
        f"{cell.id}: hooks by modes: {name}": hook_table(modes)
        for name, modes in by_case.items()
        if any(modes.values())
    }


def tally(cell: CellResult) -> str:
    if cell.searches:
        return _hunt_tally(cell)
    counts = cell.counts
    return ", ".join(f"{counts[outcome]} {outcome.value}" for outcome in Outcome if counts[outcome])


def _hunt_tally(cell: CellResult) -> str:
    programs = [(search.observation or {}).get("ran") for search in cell.searches]
    with_scripts = [case for case in cell.cases if case.script]
    findings = sum(case.outcome.unexpected for case in with_scripts)
    parts = [f"{sum(count for count in programs if isinstance(count, int)):,} programs"]
    parts.append("1 finding" if findings == 1 else f"{findings} findings")
    known = cell.counts[Outcome.DIFFERS]
    if known:
        parts.append(f"{known} with a known cause")
    if len(with_scripts) > findings + known:
        parts.append(f"{len(with_scripts) - findings - known} listed apart")
    if cell.counts[Outcome.ERROR]:
        parts.append(f"{cell.counts[Outcome.ERROR]} error")
    return ", ".join(parts)


def status(cell: CellResult) -> str:
    marks = {"hunt": cell.hunt_minutes is not None, "watched": bool(cell.hooks_watched)}
    marks["with libraries"] = bool(cell.suite and cell.suite.libraries)
    marks |= {"experimental": cell.experimental, "partial": cell.partial, "stale": cell.stale}
    marks[f"shard {cell.shard}"] = bool(cell.shard)
    shown = ", ".join(mark for mark, holds in marks.items() if holds)
    return f"{cell.status.value} ({shown})" if shown else cell.status.value


def earlier(entry: Earlier) -> str:
    """An earlier run's result, with what a reader should know of it."""
    marks = []
    if entry.status in (Status.FAILED, Status.ERROR):
        marks.append(entry.status.value)
    if entry.stale:
        marks.append("stale")
    return f"{entry.id} ({', '.join(marks)})" if marks else entry.id


def retries(case: CaseResult) -> str:
    """What other runs of the case showed: hookmatrix's second one, or else those of the suite's own tools."""
    if not case.retries:
        return REPEATED[case.repeated]
    return f"This case was retried {case.retries} {'time' if case.retries == 1 else 'times'}."


def failed_control(cases: Sequence[CaseResult]) -> str:
    """A title for the cases that one failed control kept from running."""
    return f"{what_fails(cases[0])} fails without any hook, so {counted(len(cases), 'case')} could not be judged"


def what_fails(case: CaseResult) -> str | None:
    if case.failed_control == WITHOUT_HOOKS:
        return "the program itself"
    return case.failed_control


def times(cell: CellResult) -> str:
    return ", ".join(f"{phase} {duration(seconds)}" for phase, seconds in cell.timings.items() if seconds >= 0.05)


def duration(seconds: float) -> str:
    if seconds >= 60:
        return "{}m{:02}s".format(*divmod(round(seconds), 60))
    return f"{seconds:.0f}s" if seconds >= 10 else f"{seconds:.1f}s"


def value(data: Any, limit: int = 600) -> str:
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return text if len(text) <= limit else text[:limit] + " ..."


def comparison(case: CaseResult) -> list[str]:
    if case.expected is None and case.observed is None:
        return []
    return [f"expected: {value(case.expected)}", f"observed: {value(case.observed)}"]


def conclusion(results: Results) -> str:
    if results.no_cell_ran:
        return "No cell ran"
    failing = [cell for cell in results.cells if cell.exit_code is not ExitCode.OK]
    if failing:
        return f"{len(failing)} of {len(results.cells)} {'cell' if len(results.cells) == 1 else 'cells'} did not pass"
    if any(cell.partial or cell.shard for cell in results.cells):
        return "All as expected, in a partial run"
    return "All as expected"


def in_markdown(text: str) -> str:
    """As literal text on one line, also in a table: every punctuation mark that could mean something is a reference."""
    return re.sub(
        r"[\\`*\[\]<>&|~$@#!\n]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", lambda match: f"&#{ord(match[0])};", printable(text)
    )


def prose(text: str) -> str:
    """Literal text on one line. Backslashes keep it readable before it is rendered, and nobody is mentioned by it."""
    line = " ".join(printable(text).split())
    escaped = re.sub(r"[\\`*\[\]<>&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
    return re.sub(r"(?<!\w)@[\w/-]+", r"`\g<0>`", escaped)


def markdown_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(map(in_markdown, row))} |" for row in [heading, *rows]]
    return "\n".join([lines[0], "|" + "---|" * len(heading), *lines[1:]])


def fenced(text: str, language: str) -> str:
    """A Markdown code block that the text cannot end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"
