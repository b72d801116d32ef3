"""Whether a cell can run here, found out before anything is pulled or installed."""

from __future__ import annotations

import os

from hookmatrix.devices import device_of
from hookmatrix.devices.base import Card, Host, own_mounts
from hookmatrix.engines import Connector
from hookmatrix.engines.base import Engine
from hookmatrix.errors import UnavailableError
from hookmatrix.matrix.cell import Cell
from hookmatrix.settings import Settings


def admit(cell: Cell, settings: Settings, connector: Connector) -> tuple[Cell, list[Card]]:
    """The cell as it runs on this engine, and the cards that it may use. Raise CellError if it cannot run."""
    cards = cards_here(cell, settings, connector)
    engine = connector.engine()
    cell = on_platform(cell, engine)
    engine.check(cell)
    if engine.containers:
        device_of(cell).check_image(cell)
    # The host engine installs none of the cell's packages, and an install may bring another build.
    if engine.info.name != "host" and not settings.install and not cell.install:
        cards = device_of(cell).suited(cards, cell, card_host(settings, engine))
    return cell, cards


def host_warnings(cell: Cell, settings: Settings, engine: Engine) -> list[str]:
    """What may keep an admitted cell from working here."""
    warnings = [*engine.info.warnings, *device_of(cell).warnings(cell, card_host(settings, engine))]
    if not engine.containers:
        for mount in own_mounts(cell):
            if mount.source != mount.target:
                warnings.append(
                    f"the {engine.info.name} engine mounts nothing, so {mount.source} is not at {mount.target}"
                )
    return warnings


def card_host(settings: Settings, engine: Engine | None = None) -> Host:
    """The machine that holds the cards: the engine's, or else this one."""
    containers = engine and engine.containers
    return Host(
        root=settings.device_root,
        environ=os.environ,
        named_cards=settings.cards,
        remote=bool(engine and engine.info.remote),
        in_containers=bool(containers),
        runtimes=containers.runtimes if containers else frozenset(),
    )


def cards_here(cell: Cell, settings: Settings, connector: Connector) -> list[Card]:
    device = device_of(cell)
    try:
        # Looked for before the engine is asked, so that the answer is the same without one.
        cards = device.cards(cell, card_host(settings))
        if cards and connector.engine().info.remote:
            if not settings.cards:
                raise UnavailableError("the engine is on another machine, whose cards cannot be seen from here")
            cards = device.cards(cell, card_host(settings, connector.engine()))
    except UnavailableError as error:
        raise UnavailableError(
            f"{error}\nRun {cell.id} on a host with the card and its driver, or name a remote engine's cards with "
            f"--cards. The cell {cell.framework}_cpu runs the same cases without one."
        ) from None
    return cards


def on_platform(cell: Cell, engine: Engine) -> Cell:
    platform = engine.info.platform
    if not cell.supports(platform):
        remedy = "Run it on such a host"
        if engine.containers:
            remedy += ", or emulate one with --platform"
        raise UnavailableError(
            f"no wheels for {platform}: {cell.id} has them for {', '.join(cell.platforms)}\n{remedy}."
        )
    return cell.filled(arch=platform.machine)
