"""A dry run: the commands for each cell, whether or not the engine and the device are here."""

from __future__ import annotations

import shutil
from collections.abc import Iterator

from hookmatrix import engines
from hookmatrix.devices import DEVICES
from hookmatrix.engines.printing import Rehearsal
from hookmatrix.errors import UnavailableError
from hookmatrix.matrix.cell import Cell
from hookmatrix.run.context import Run
from hookmatrix.system.platforms import Platform


def rehearse(cell: Cell, run: Run) -> Iterator[str]:
    settings, device = run.settings, DEVICES[cell.device]
    engine = next(engines.answering(settings), None)
    name = engine.name if engine else settings.engine
    platform = engine.platform if engine else settings.platform or Platform("linux", Platform.host().architecture)

    yield f"# {cell.id}: {cell.description}"
    if not cell.supports(platform):
        yield f"# It has no wheels for {platform}."
    host = run.host(engine)
    try:
        card = next(iter(device.cards(cell, host)), None)
    except UnavailableError as error:
        card = device.example(cell)
        yield f"# Shown for card {card}, although {error}."

    folder = settings.cache / "dry-run" / cell.id
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    yield from Rehearsal(
        cell=cell.filled(arch=platform.machine),
        settings=settings,
        platform=platform,
        payload=run.payload(cell, events=False),
        access=device.access(card, cell, host),
        overlay=run.overlay(cell),
        folder=folder,
        image_id=engine.image_id if engine else lambda _: None,
    ).commands(name)
