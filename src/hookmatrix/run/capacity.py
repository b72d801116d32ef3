"""How many cells this machine can run at once, with how many workers each, and which to start first."""

from __future__ import annotations

import contextlib
import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from hookmatrix.errors import OutputError
from hookmatrix.results.model import CellResult
from hookmatrix.settings import Settings
from hookmatrix.system.files import replace_files
from hookmatrix_cell.protocol import machine

_MEMORY_FOR_A_CELL = 3 << 30
# The tensors of the hook suite and of a hunt are tiny, so further threads would only spin.
_THREADS_FOR_HOOKS = 1
_DURATIONS = "durations.json"


@dataclass(frozen=True, kw_only=True)
class Share:
    """One cell's part of the machine."""

    workers: int = 1
    threads: int | None = None
    """For each worker's arithmetic. None leaves that to the framework."""


def default_jobs() -> int:
    """Cards need no limit here: a cell that finds none free waits for one."""
    return max(1, min(machine.cores(), machine.memory() // _MEMORY_FOR_A_CELL))


def shares(
    divisible: Sequence[str], others: Sequence[str], jobs: int, durations: Mapping[str, float]
) -> dict[str, Share]:
    """Divide one budget of workers among the cells, of which `jobs` run at once, so that they end together."""
    threads = max(1, machine.cores() // jobs) if jobs > 1 else None
    by_cell = dict.fromkeys(others, Share(threads=threads))
    usual = statistics.mean(durations.values()) if durations else 1
    weights = {cell: max(durations.get(cell, usual), 1) for cell in divisible}
    # No set of cells that run at once weighs more than these, so the budget holds at every moment.
    longest = sorted(weights.values(), reverse=True)[:jobs]
    budget = machine.most_workers() - min(len(others), jobs - len(longest))
    for cell, weight in weights.items():
        # Each cell has one worker in any case. The rest go by weight.
        spare = max(0, budget - len(longest)) * (weight / sum(longest) if jobs > 1 else 1)
        by_cell[cell] = Share(workers=1 + int(spare), threads=_THREADS_FOR_HOOKS)
    return by_cell


def asked_shares(divisible: Sequence[str], others: Sequence[str], jobs: int, workers: int) -> dict[str, Share]:
    threads = max(1, machine.cores() // (workers * jobs))
    by_cell = dict.fromkeys(others, Share(workers=workers, threads=threads))
    return by_cell | dict.fromkeys(divisible, Share(workers=workers, threads=_THREADS_FOR_HOOKS))


def known_durations(settings: Settings) -> dict[str, float]:
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        return {cell: float(seconds) for cell, seconds in json.loads((settings.cache / _DURATIONS).read_text()).items()}
    return {}


def remember_durations(settings: Settings, results: Iterable[CellResult]) -> None:
    whole = [
        cell
        for cell in results
        if cell.cases and not cell.partial and cell.suite and cell.suite.builtin and cell.hunt_minutes is None
    ]
    if whole:
        durations = {cell.id: sum(case.duration for case in cell.cases) for cell in whole}
        with contextlib.suppress(OutputError):
            replace_files(settings.cache, {_DURATIONS: json.dumps(known_durations(settings) | durations).encode()})
