"""Whether a cell can run here, found out before anything is pulled or installed."""

from __future__ import annotations

from hookmatrix.devices import DEVICES
from hookmatrix.devices.base import Card
from hookmatrix.errors import UnavailableError
from hookmatrix.matrix.cell import Cell
from hookmatrix.run.context import Run


def admit(cell: Cell, run: Run) -> tuple[Cell, list[Card]]:
    """The cell as it runs on this engine, and the cards that it may use. Raises CellError if it cannot run."""
    cards = cards_here(cell, run)
    cell = on_platform(cell, run)
    run.engine.check(cell)
    return cell, cards


def cards_here(cell: Cell, run: Run) -> list[Card]:
    device = DEVICES[cell.device]
    try:
        # Looked for before the engine is asked, so that the answer is the same without one.
        if (cards := device.cards(cell, run.host())) and run.engine.remote:
            if not run.settings.cards:
                raise UnavailableError("the engine is on another machine, whose cards cannot be seen from here")
            cards = device.cards(cell, run.host(run.engine))
    except UnavailableError as error:
        raise UnavailableError(
            f"{error}\nRun {cell.id} on a host with the card and its driver, or name a remote engine's cards with "
            f"--cards. The cell {cell.framework}_cpu runs the same cases without one."
        ) from None
    return cards


def on_platform(cell: Cell, run: Run) -> Cell:
    platform = run.engine.platform
    if not cell.supports(platform):
        remedy = "Run it on such a host" + (", or emulate one with --platform" if run.engine.isolated else "")
        raise UnavailableError(
            f"no wheels for {platform}: {cell.id} has them for {', '.join(cell.platforms)}\n{remedy}."
        )
    return cell.filled(arch=platform.machine)
