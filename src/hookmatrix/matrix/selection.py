"""Which cells a user asked for, and how pointedly."""

from __future__ import annotations

import enum
import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass

from hookmatrix.errors import UsageError, suggest
from hookmatrix.matrix.cell import Cell, normal_name


class Chosen(str, enum.Enum):
    """How a cell came into a run, which decides whether its absence fails the run."""

    DEFAULT = "default"
    DEVICE = "device"
    NAME = "name"


def strongest(*ways: Chosen) -> Chosen:
    return max(ways, key=list(Chosen).index)


@dataclass(frozen=True)
class Choice:
    cell: Cell
    chosen: Chosen = Chosen.DEFAULT


def select(cells: Sequence[Cell], patterns: Sequence[str]) -> list[Choice]:
    """The cells that names and globs match, in the matrix's order. No pattern means every cell."""
    if not patterns:
        return [Choice(cell) for cell in cells]
    chosen: dict[str, Chosen] = {}
    for pattern in map(normal_name, patterns):
        matches = [cell for cell in cells if fnmatch.fnmatchcase(cell.id, pattern)]
        if not matches:
            raise UsageError(f'no cell matches "{pattern}"; {suggest(pattern, [cell.id for cell in cells])}')
        # `torch_*` is like a framework's tag, and `*_npu` like a device's.
        one_device = len({cell.device for cell in matches}) == 1
        for cell in matches:
            if cell.id == pattern:
                how = Chosen.NAME
            elif one_device:
                how = Chosen.DEVICE
            else:
                how = Chosen.DEFAULT
            chosen[cell.id] = strongest(how, chosen.get(cell.id, how))
    return [Choice(cell, chosen[cell.id]) for cell in cells if cell.id in chosen]
