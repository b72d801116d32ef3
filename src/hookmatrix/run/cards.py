"""Lease a card for a cell on the run's engine."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from hookmatrix.devices import DEVICES
from hookmatrix.devices.base import Access, Card
from hookmatrix.devices.lease import lease
from hookmatrix.matrix.cell import Cell
from hookmatrix.run.context import Run
from hookmatrix.system.files import short_hash
from hookmatrix.system.locks import shared_folder
from hookmatrix.system.task import Task


@contextlib.contextmanager
def leased(cell: Cell, cards: Sequence[Card], run: Run, task: Task) -> Iterator[tuple[Card | None, Access]]:
    device, engine = DEVICES[cell.device], run.engine
    if not cards:
        yield None, device.access(None, cell, run.host())
        return

    def taken() -> set[str]:
        return {number for container in engine.neighbours() for number in device.held_by(container)}

    machine = f"{short_hash(engine.remote)}-" if engine.remote else ""
    prefix = shared_folder(run.settings.lock_dir) / f"{machine}{cell.device}"
    with lease(cards, prefix, taken, cell.cell_timeout, task) as card:
        yield card, device.access(card, cell, run.host(engine))
