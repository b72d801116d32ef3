"""Lease cards for a cell on the run's engine."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hookmatrix.devices import device_of
from hookmatrix.devices.base import Access, Card, Device
from hookmatrix.devices.lease import lease
from hookmatrix.engines.base import Engine
from hookmatrix.engines.containers.ownership import OWNER
from hookmatrix.run.availability import card_host
from hookmatrix.run.preparation import PreparedCell
from hookmatrix.settings import Settings
from hookmatrix.system.files import short_hash
from hookmatrix.system.locks import shared_folder
from hookmatrix.system.task import Task

Container = Mapping[str, Any]


@contextlib.contextmanager
def leased(
    prepared: PreparedCell, cards: Sequence[Card], settings: Settings, engine: Engine, task: Task
) -> Iterator[tuple[list[Card], Access]]:
    """As many of the cards as the cell asks for, or all if there are fewer, and its spare ones if they are free."""
    cell = prepared.cell
    device = device_of(cell)
    if not cards:
        yield [], device.access([], cell, card_host(settings))
        return
    host = card_host(settings, engine)
    present = device.present(cell, host)

    def running() -> list[Container]:
        return engine.containers.running() if engine.containers else []

    def holders() -> dict[str, str]:
        # With --cards the user says that those cards are theirs, so only other cells keep one from them.
        containers = [container for container in running() if _is_cell(container) or not settings.cards]
        return card_holders(containers, device, present)

    if settings.cards:
        # A card that another container lists is still the last choice.
        listed = card_holders(running(), device, present)
        cards = sorted(cards, key=lambda card: not card.names.isdisjoint(listed))

    machine = f"{short_hash(engine.info.remote)}-" if engine.info.remote else ""
    # Two devices of a matrix can have the same nodes, so such a card's lock is named after its node alone.
    kind = "node" if cell.card_nodes else cell.device
    prefix = shared_folder(settings.lock_dir) / f"{machine}{kind}"
    count = min(cell.card_count, len(cards))
    with lease(cards, count, prefix, holders, cell.cell_timeout, task, prepared.spare_cards) as held:
        yield held, device.access(held, cell, host)


def card_holders(containers: Sequence[Container], device: Device, present: Sequence[Card]) -> dict[str, str]:
    """For the number or UUID of each card that a container has to itself, that container's name."""
    holders: dict[str, str] = {}
    for container in containers:
        claims = device.held_by(container)
        # Runners and monitors are given every card, or all privileges, and compute on none.
        has_every_card = bool(present) and all(card.names & claims for card in present)
        if _is_cell(container) or not (has_every_card or container["HostConfig"].get("Privileged")):
            holders |= dict.fromkeys(claims, container["Name"].lstrip("/"))
    return holders


def _is_cell(container: Container) -> bool:
    return OWNER in (container["Config"].get("Labels") or {})
