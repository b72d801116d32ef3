"""Give the user's terminal to a cell."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Callable, Sequence

from hookmatrix.engines import Connector
from hookmatrix.engines.base import Launch, runner_command
from hookmatrix.matrix.cell import Cell
from hookmatrix.matrix.selection import Choice
from hookmatrix.payload.contents import Payload
from hookmatrix.payload.suite import Suite
from hookmatrix.run.availability import admit
from hookmatrix.run.cards import leased
from hookmatrix.run.options import RunOptions
from hookmatrix.run.preparation import prepare
from hookmatrix.run.progress import progress, say
from hookmatrix.system import resources
from hookmatrix.system.cancellation import Cancellation, stop_signals
from hookmatrix.system.task import Task

DEBUGGER_OPTIONS = frozenset({"--pdb", "--trace"})
_PROFILE = "shell-profile"


def open_terminal(cell: Cell, options: RunOptions, *, shell: bool) -> int:
    """Start a shell, or else pytest itself, and return its exit status. No results are written."""

    def command(root: str, python: str) -> list[str]:
        if not shell:
            return [*runner_command(root, python), "--direct"]
        places = [f"CELL_PYTHON={python}", f"CELL_SUITE={root}/{Suite.of(cell).place}"]
        return ["env", *places, "bash", "--rcfile", f"{root}/{_PROFILE}", "-i"]

    return run_command(cell, options, command)


def run_command(cell: Cell, options: RunOptions, command: Callable[[str, str], Sequence[str]]) -> int:
    """Run the command that is made from the payload's place and the cell's Python."""
    settings = options.settings
    prepared = prepare(Choice(cell), options)
    connector = Connector(settings, say)
    cell, cards = admit(prepared.cell, settings, connector)
    engine = connector.engine()
    cancellation = Cancellation()

    def set_up(held: contextlib.ExitStack, task: Task) -> Launch:
        environment = held.enter_context(engine.environment(cell, prepared.overlay, task))
        leases, access = held.enter_context(leased(prepared, cards, settings, engine, task))
        payload = Payload({**prepared.payload(len(leases)).entries, _PROFILE: resources.DOCKER / _PROFILE})
        return Launch(cell=cell, environment=environment, payload=payload, access=access)

    with contextlib.ExitStack() as held:
        with cancellation.on_signals(), progress() as board:
            launch = cancellation.wait_for(lambda: set_up(held, Task(cell.id, board, cancellation)))
        cancellation.check()
        # From here on, Ctrl-C belongs to what runs in the terminal.
        for number in stop_signals():
            handler = signal.default_int_handler if number != signal.SIGINT else lambda *_: None
            held.callback(signal.signal, number, signal.signal(number, handler))
        return engine.interact(launch, command)
