"""Give the user's terminal to a cell."""

from __future__ import annotations

import contextlib
import dataclasses
import signal
from collections.abc import Callable, Sequence

from hookmatrix.engines.base import Launch, runner_command
from hookmatrix.matrix.cell import Cell
from hookmatrix.run.availability import admit
from hookmatrix.run.cards import leased
from hookmatrix.run.context import Run
from hookmatrix.run.progress import progress
from hookmatrix.system import resources
from hookmatrix.system.task import Task

DEBUGGER_OPTIONS = frozenset({"--pdb", "--trace"})
_PROFILE = "shell-profile"


def open_terminal(cell: Cell, run: Run, *, shell: bool) -> int:
    """Start a shell, or else pytest itself, and return its exit status. No results are written."""

    def command(root: str, python: str) -> list[str]:
        if not shell:
            return [*runner_command(root, python), "--direct"]
        places = [f"CELL_PYTHON={python}", f"CELL_SUITE={root}/{run.suite(cell).place}"]
        return ["env", *places, "bash", "--rcfile", f"{root}/{_PROFILE}", "-i"]

    return run_command(cell, run, command)


def run_command(cell: Cell, run: Run, command: Callable[[str, str], Sequence[str]]) -> int:
    """Run the command that is made from the payload's place and the cell's Python."""
    cell, cards = admit(cell, run)
    payload = run.payload(cell)
    payload = dataclasses.replace(payload, entries={**payload.entries, _PROFILE: resources.DOCKER / _PROFILE})
    with contextlib.ExitStack() as held:
        with run.cancellation.on_signals(), progress() as board:
            task = Task(cell.id, board, run.cancellation)
            environment = held.enter_context(run.engine.environment(cell, run.overlay(cell), task))
            _, access = held.enter_context(leased(cell, cards, run, task))
        # From here on, Ctrl-C belongs to what runs in the terminal.
        for number, handler in ((signal.SIGINT, lambda *_: None), (signal.SIGTERM, signal.default_int_handler)):
            held.callback(signal.signal, number, signal.signal(number, handler))
        return run.engine.interact(Launch(cell=cell, environment=environment, payload=payload, access=access), command)
