"""The end of a run on the terminal: what failed, how to reproduce it, and the table of cells."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Collection, Iterator
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hookmatrix.reports import commands, wording
from hookmatrix.reports.grouping import groups_of
from hookmatrix.results import layout
from hookmatrix.results.causes import recorded_cause
from hookmatrix.results.model import CellResult, Results, Status
from hookmatrix.system.redaction import redact

_MOST_FAILURES = 10
# With these, a red cell and the table of cells fit a screen of 24 lines.
_MOST_LINES = 16
_MOST_GROUPS = 5
_CAUSE_SIZE = 130
_STYLES = {Status.PASSED: "green", Status.NOT_RUN: "dim"}
_Problem = tuple[str, list[str], str | None]
"""A thing that went wrong: a title, its evidence, and the arguments with which `repro` runs it again."""


def console(*, stderr: bool = False) -> Console:
    """Prints text as it is. A log is not folded to the width of a terminal that is not there."""
    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if stream.isatty() else 1000)


def for_terminal(text: str) -> str:
    """Text without logins, which cannot act as a terminal's escape or as a command to a GitHub runner."""
    lines = wording.printable(redact(text)).replace("##[", "##\\[").split("\n")
    return "\n".join(line.replace("::", "\\::", 1) if line.lstrip().startswith("::") else line for line in lines)


def print_results(results: Results, out: Path, *, with_commands: bool = True) -> None:
    screen = console()
    for cell in results.cells:
        problems = list(_own_problem(cell, out))
        failures = list(_failures(cell))
        if with_commands and _is_too_long(cell, failures):
            failures = [(f"{cell.id}: {len(cell.unexpected)} unexpected outcomes", _overview(cell, out), None)]
        for title, lines, arguments in problems + failures:
            if arguments and with_commands:
                lines.append(f"{commands.program()} repro {commands.quote(commands.near(out))} {arguments}")
            screen.print(f"\n{for_terminal(title)}", style="bold red", soft_wrap=True)
            text = "\n".join(filter(None, lines))
            if text:
                screen.print(textwrap.indent(for_terminal(text), "    "), soft_wrap=True)
    for cell in results.cells:
        for title, rows in wording.hook_tables(cell).items():
            screen.print(f"\n{for_terminal(title)}", style="bold", soft_wrap=True)
            screen.print(for_terminal(_aligned(rows)), soft_wrap=True)
    screen.print()
    screen.print(_table(results))
    for cell in results.cells:
        for search in cell.searches:
            first_line = (search.reason or "").partition("\n")[0]
            screen.print(for_terminal(f"{cell.id}: {search.label}: {first_line}"), style="dim", soft_wrap=True)
        causes = wording.cause_tally(cell)
        if causes:
            screen.print(for_terminal(f"{cell.id}: the differences come from {causes}"), style="dim", soft_wrap=True)
        if cell.settings:
            screen.print(for_terminal(f"{cell.id}: settings: {wording.settings(cell)}"), style="dim", soft_wrap=True)
        for note in cell.notes:
            screen.print(for_terminal(f"Note: {cell.id} {note}"), style="yellow", soft_wrap=True)
    if results.earlier:
        earlier = ", ".join(map(wording.earlier, results.earlier))
        screen.print(for_terminal(f"Not counted, from earlier runs: {earlier}"), style="dim", soft_wrap=True)
    screen.print(f"\n{wording.conclusion(results)}.", style="bold red" if results.exit_code else "bold green", end=" ")
    screen.print(f"Report: {commands.near(out / layout.PAGE)}", soft_wrap=True)


def print_differences(cell: CellResult, labels: Collection[str]) -> None:
    """The values of those of these cases that differ as recorded. A run prints none, since they are no failures."""
    screen = console()
    for case in cell.cases:
        cause = recorded_cause(cell, case)
        if cause is None or case.label not in labels:
            continue
        kind = f" ({case.kind.value})" if case.kind else ""
        title = f"{cell.id}: {case.outcome.value}{kind}: {case.label}"
        lines = [
            case.summary,
            wording.cause_title(cause),
            wording.evidence(cause),
            *wording.comparison(case),
            case.link,
        ]
        if cause.workaround:
            lines.append(f"workaround: {cause.workaround}")
        screen.print(f"\n{for_terminal(title)}", style="bold yellow", soft_wrap=True)
        screen.print(textwrap.indent(for_terminal("\n".join(filter(None, lines))), "    "), soft_wrap=True)


def _aligned(rows: list[list[str]]) -> str:
    """As plain text, since a table that is fitted to a narrow terminal would cut the hooks' names."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("    " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _table(results: Results) -> Table:
    table = Table("Cell", "Status", "Version", "Cases", "Time", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for cell in results.cells:
        cases = wording.tally(cell)
        if cell.status is Status.NOT_RUN:
            cases = (cell.reason or "").partition(":")[0]
        style = "bold red" if cell.exit_code else _STYLES.get(cell.status, "yellow")
        rest = map(for_terminal, [cell.framework_version or "", cases, wording.times(cell)])
        table.add_row(for_terminal(cell.id), Text(wording.status(cell), style), *rest)
    return table


def _is_too_long(cell: CellResult, failures: list[_Problem]) -> bool:
    """Only hook cases are grouped. A hunt's findings and other suites' tests have no causes in common."""
    if len(failures) < 2 or cell.is_hunt or not all(case.mode for case in cell.unexpected):
        return False
    # Each also has a blank line, a title and a command.
    return sum(3 + len("\n".join(filter(None, lines)).splitlines()) for _, lines, _ in failures) > _MOST_LINES


def _overview(cell: CellResult, out: Path) -> list[str]:
    folder = commands.quote(commands.near(out))
    groups = groups_of(cell)
    lines = []
    for group in groups[:_MOST_GROUPS]:
        lines.append(f"{wording.counted(len(group.cases), 'case')}: {wording.value(group.cause, _CAUSE_SIZE)}")
        if group.needs_an_entry:
            lines.append(f"  next: review what `{commands.program()} propose {folder}` drafts")
        else:
            lines.append(
                f"  next: {commands.program()} repro {folder} {commands.repro_arguments(cell, group.cases[0])}"
            )
    rest = groups[_MOST_GROUPS:]
    if rest:
        cases = wording.counted(sum(len(group.cases) for group in rest), "case")
        lines.append(f"and {cases} with {wording.counted(len(rest), 'other cause')}; the report has them all")
    return lines


def _own_problem(cell: CellResult, out: Path) -> Iterator[_Problem]:
    if cell.reason and (cell.exit_code or cell.status is not Status.NOT_RUN):
        lines = [cell.reason]
        log = out / cell.id / layout.LOG
        if cell.status is Status.ERROR and cell.framework and log.exists():
            lines.append(f"log: {commands.near(log)}")
        yield f"{cell.id}: {cell.status.value}", lines, None


def _failures(cell: CellResult) -> Iterator[_Problem]:
    for cases in cell.failed_controls:
        title = f"{cell.id}: {wording.failed_control(cases)}"
        yield title, [cases[0].reason or "", wording.retries(cases[0])], commands.repro_arguments(cell, cases[0])
    failures = cell.own_failures
    for case in failures[:_MOST_FAILURES]:
        reason = "\n".join((case.reason or "").splitlines()[:6])
        lines = [case.summary or "", reason, *wording.comparison(case), wording.retries(case)]
        if case.script:
            lines = [case.script.rstrip()]
        yield f"{cell.id}: {case.outcome.value}: {case.label}", lines, commands.repro_arguments(cell, case)
    if len(failures) > _MOST_FAILURES:
        yield f"{cell.id}: and {len(failures) - _MOST_FAILURES} more", [], commands.repro_arguments(cell)
