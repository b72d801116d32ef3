"""A device that the matrix file defines. Its cards are the nodes that `card_nodes` matches."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from hookmatrix.devices.base import Access, Card, Device, Host, own_mounts, own_nodes
from hookmatrix.errors import UnavailableError
from hookmatrix.matrix.cell import Cell

_NUMBER_IN_PATTERN = re.compile(r"\d*(?:\[[^\]]*\]|[*?])+")


class Custom(Device):
    """A card's number is the last one in its node's path, and its UUID is that path."""

    def __init__(self, card_nodes: str | None) -> None:
        self.card_nodes = card_nodes

    def present(self, cell: Cell, host: Host) -> list[Card]:
        if not self.card_nodes or host.remote:
            return []
        paths = host.root.glob(self.card_nodes.lstrip("/"))
        nodes = sorted((f"/{path.relative_to(host.root)}" for path in paths), key=lambda node: (_numbers(node), node))
        numbers = [_numbers(node)[-1] for node in nodes if _numbers(node)]
        if len(set(numbers)) < len(nodes):
            numbers = list(range(len(nodes)))
        return [Card(numbers=(str(number),), uuid=node) for number, node in zip(numbers, nodes, strict=True)]

    def cards(self, cell: Cell, host: Host) -> list[Card]:
        if not self.card_nodes:
            return []
        present = self.present(cell, host)
        if not present and host.named_cards:
            return list(dict.fromkeys(map(self._unseen, host.named_cards)))
        if not present:
            raise UnavailableError(f"no {cell.device} card was found: there is no {host.path(self.card_nodes)}")
        # Several vendors' cards match one pattern, such as /dev/dri/renderD*. Their other nodes tell them apart.
        for source, _ in _other_nodes(cell):
            if not host.has(source):
                raise UnavailableError(f"no {cell.device} card was found: there is no {host.path(source)}")
        if host.named_cards:
            return _named(present, cell, host)
        return _allowed(present, cell, host)

    def examples(self, cell: Cell) -> list[Card]:
        return [self._unseen(str(number)) for number in range(cell.card_count)]

    def access(self, cards: Sequence[Card], cell: Cell, host: Host) -> Access:
        pairs = [(str(card.uuid), str(card.uuid)) for card in cards] + _other_nodes(cell)
        targets = {
            node: target + node.removeprefix(source) for source, target in pairs for node in host.nodes_at(source)
        }
        container_env, process_env = {}, {}
        if cards and cell.visible_variable:
            # A driver counts the cards that a process can open from 0, whatever their nodes are called.
            present = self.present(cell, host)
            positions = [str(present.index(card)) if card.seen else str(card) for card in cards]
            container_env[cell.visible_variable] = ",".join(map(str, range(len(cards))))
            process_env[cell.visible_variable] = ",".join(positions)
        return Access(
            nodes=tuple(f"{host.path(node)}:{target}" for node, target in targets.items()),
            mounts=own_mounts(cell),
            groups=host.groups_of(targets),
            container_env=container_env,
            process_env=process_env,
        )

    def held_by(self, container: Mapping[str, Any]) -> set[str]:
        # Only the end of each path, because --device-root may stand before it.
        depth = len(PurePosixPath(self.card_nodes or "/").parts) - 1
        paths = [PurePosixPath(device["PathOnHost"]) for device in container["HostConfig"].get("Devices") or ()]
        return {str(PurePosixPath("/", *path.parts[-depth:])) for path in paths}

    def warnings(self, cell: Cell, host: Host) -> list[str]:
        if cell.visible_variable and not self.card_nodes:
            return [f"{cell.visible_variable} is not set, since no card is leased; give the device `card_nodes`"]
        return []

    def _unseen(self, number: str) -> Card:
        node = _NUMBER_IN_PATTERN.sub(lambda _: number, str(self.card_nodes))
        return Card(numbers=(number,), uuid=node, seen=False)


def _numbers(node: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", node)]


def _other_nodes(cell: Cell) -> list[tuple[str, str]]:
    """The nodes that all cards share, on the host and in the container."""
    pairs = (node.partition(":") for node in own_nodes(cell))
    return [(source.rstrip("/"), target.rstrip("/")) for source, _, target in pairs]


def _named(present: Sequence[Card], cell: Cell, host: Host) -> list[Card]:
    by_number = {str(card): card for card in present}
    for name in host.named_cards:
        if name not in by_number:
            raise UnavailableError(f"--cards names {name}, and the {cell.device} cards here are {' '.join(by_number)}")
    return [by_number[name] for name in dict.fromkeys(host.named_cards)]


def _allowed(present: list[Card], cell: Cell, host: Host) -> list[Card]:
    if cell.visible_variable is None or cell.visible_variable not in host.environ:
        return present
    value = host.environ[cell.visible_variable]
    listed = {entry.strip() for entry in value.split(",")}
    allowed = [card for position, card in enumerate(present) if str(position) in listed]
    if not allowed:
        raise UnavailableError(
            f'{cell.visible_variable}="{value}" allows none of this machine\'s cards, which count from 0 '
            f"to {len(present) - 1}"
        )
    return allowed
