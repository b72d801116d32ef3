"""Something that `clean` can remove."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from hookmatrix.matrix.cell import Cell


@dataclass(frozen=True, kw_only=True)
class Leftover:
    description: str
    size: int
    remove: Callable[[], object]


class Housekeeper(Protocol):
    def abandoned(self) -> Iterator[Leftover]:
        """What dead runs left."""

    def outdated(self, keep: Sequence[Cell]) -> Iterator[Leftover]:
        """The environments and caches that none of these cells, and no live run, uses."""
