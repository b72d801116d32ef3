"""Lease cards for a cell on the run's engine."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from hookmatrix.devices import device_named
from hookmatrix.devices.base import Access, Card
from hookmatrix.devices.lease import lease
from hookmatrix.engines.base import Engine
from hookmatrix.matrix.cell import Cell
from hookmatrix.run.availability import card_host
from hookmatrix.settings import Settings
from hookmatrix.system.files import short_hash
from hookmatrix.system.locks import shared_folder
from hookmatrix.system.task import Task


@contextlib.contextmanager
def leased(
    cell: Cell, cards: Sequence[Card], settings: Settings, engine: Engine, task: Task
) -> Iterator[tuple[list[Card], Access]]:
    """As many of the cards as the cell asks for, or all if there are fewer."""
    device = device_named(cell.device)
    if not cards:
        yield [], device.access([], cell, card_host(settings))
        return

    def taken() -> set[str]:
        running = engine.containers.running() if engine.containers else []
        return {number for container in running for number in device.held_by(container)}

    machine = f"{short_hash(engine.info.remote)}-" if engine.info.remote else ""
    prefix = shared_folder(settings.lock_dir) / f"{machine}{cell.device}"
    with lease(cards, min(cell.card_count, len(cards)), prefix, taken, cell.cell_timeout, task) as held:
        yield held, device.access(held, cell, card_host(settings, engine))
