"""The end of a run on the terminal: what failed, how to reproduce it, and the table of cells."""

from __future__ import annotations

import sys
import textwrap
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hookmatrix.reports import commands, wording
from hookmatrix.results.model import CellResult, Results, Status

_MOST_FAILURES = 10
_STYLES = {Status.PASSED: "green", Status.NOT_RUN: "dim"}


def console(*, stderr: bool = False) -> Console:
    """Prints text as it is. A log is not folded to the width of a terminal that is not there."""
    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if stream.isatty() else 1000)


def inert(text: str) -> str:
    """Text from a test, which must not act as a terminal's escape or as a command to a GitHub runner."""
    lines = wording.printable(text).replace("##[", "##\\[").split("\n")
    return "\n".join(line.replace("::", "\\::", 1) if line.lstrip().startswith("::") else line for line in lines)


def print_results(results: Results, out: Path, *, with_commands: bool = True) -> None:
    screen = console()
    for cell in results.cells:
        _print_trouble(screen, cell, out, with_commands)
    table = Table("Cell", "Status", "Version", "Cases", "Time", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for cell in results.cells:
        note = (cell.reason or "").partition(":")[0] if cell.status is Status.NOT_RUN else wording.tally(cell)
        status = Text(wording.status(cell), _STYLES.get(cell.status, "bold red" if cell.exit_code else "yellow"))
        table.add_row(
            inert(cell.id), status, inert(cell.framework_version or ""), inert(note), inert(wording.times(cell))
        )
    screen.print()
    screen.print(table)
    if results.earlier:
        earlier = ", ".join(inert(entry.id) + (" (stale)" if entry.stale else "") for entry in results.earlier)
        screen.print(f"Not counted, from earlier runs: {earlier}", style="dim", soft_wrap=True)
    screen.print(f"\n{wording.conclusion(results)}.", style="bold red" if results.exit_code else "bold green", end=" ")
    screen.print(f"Report: {commands.near(out / 'index.html')}", soft_wrap=True)


def _print_trouble(screen: Console, cell: CellResult, out: Path, with_commands: bool) -> None:
    def block(title: str, lines: list[str], arguments: str | None = None) -> None:
        screen.print(f"\n{inert(title)}", style="bold red", soft_wrap=True)
        command = (
            [f"{commands.program()} repro {commands.quote(commands.near(out))} {arguments}"]
            if arguments and with_commands
            else []
        )
        if text := "\n".join(filter(None, [*lines, *command])):
            screen.print(textwrap.indent(inert(text), "    "), soft_wrap=True)

    if cell.reason and (cell.exit_code or cell.status is not Status.NOT_RUN):
        log = out / cell.id / "log.txt"
        has_log = cell.status is Status.ERROR and cell.framework and log.exists()
        block(f"{cell.id}: {cell.status.value}", [cell.reason, *([f"log: {commands.near(log)}"] if has_log else [])])
    failures = cell.unexpected
    for case in failures[:_MOST_FAILURES]:
        reason = "\n".join((case.reason or "").splitlines()[:6])
        lines = [case.summary or "", reason, *wording.comparison(case)]
        block(f"{cell.id}: {case.outcome.value}: {case.label}", lines, commands.repro_arguments(cell, case))
    if len(failures) > _MOST_FAILURES:
        block(f"{cell.id}: and {len(failures) - _MOST_FAILURES} more", [], commands.repro_arguments(cell))
