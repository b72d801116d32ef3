"""The processor, which is always there and is never leased."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hookmatrix.devices.base import Access, Card, Host, Symptom, own_mounts, own_nodes
from hookmatrix.matrix.cell import Cell


class Cpu:
    symptoms: Sequence[Symptom] = ()

    def cards(self, cell: Cell, host: Host) -> list[Card]:
        return []

    def example(self, cell: Cell) -> None:
        return None

    def access(self, card: Card | None, cell: Cell, host: Host) -> Access:
        return Access(nodes=own_nodes(cell), mounts=own_mounts(cell))

    def held_by(self, container: Mapping[str, Any]) -> set[str]:
        return set()

    def driver(self, host: Host) -> None:
        return None
