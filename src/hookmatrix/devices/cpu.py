"""The processor, which is always there and is never leased."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hookmatrix.devices.base import Access, Card, Device, Host, own_mounts, own_nodes
from hookmatrix.matrix.cell import Cell


class Cpu(Device):
    def present(self, cell: Cell, host: Host) -> list[Card]:
        return []

    def cards(self, cell: Cell, host: Host) -> list[Card]:
        return []

    def examples(self, cell: Cell) -> list[Card]:
        return []

    def access(self, cards: Sequence[Card], cell: Cell, host: Host) -> Access:
        return Access(nodes=own_nodes(cell), mounts=own_mounts(cell))

    def held_by(self, container: Mapping[str, Any]) -> set[str]:
        return set()
