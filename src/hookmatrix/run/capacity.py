"""How many cells this machine can run at once, and which to start first."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path

from hookmatrix.errors import OutputError
from hookmatrix.results.model import CellResult
from hookmatrix.settings import Settings
from hookmatrix.system.files import replace_files

_MEMORY_FOR_A_CELL = 3 << 30
_DURATIONS = "durations.json"


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _numbers("/sys/fs/cgroup/cpu.max", r"(\d+) (\d+)")
    return min(allowed, math.ceil(quota[0] / quota[1])) if quota else allowed


def default_jobs() -> int:
    """Cards need no limit here: a cell that finds none free waits for one."""
    memory = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    memory += [kibibytes << 10 for kibibytes in _numbers("/proc/meminfo", r"MemAvailable: +(\d+)")]
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        memory += _numbers(f"/sys/fs/cgroup/{limit}", r"(\d+)")
    return max(1, min(cores(), min(memory) // _MEMORY_FOR_A_CELL))


def threads_each(jobs: int) -> int | None:
    return max(1, cores() // jobs) if jobs > 1 else None


def known_durations(settings: Settings) -> dict[str, float]:
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        return {cell: float(seconds) for cell, seconds in json.loads((settings.cache / _DURATIONS).read_text()).items()}
    return {}


def remember_durations(settings: Settings, results: Iterable[CellResult]) -> None:
    whole = [cell for cell in results if cell.cases and not cell.partial and cell.suite and cell.suite.builtin]
    if whole:
        durations = {cell.id: cell.timings.get("import", 0) + cell.timings.get("tests", 0) for cell in whole}
        with contextlib.suppress(OutputError):
            replace_files(settings.cache, {_DURATIONS: json.dumps(known_durations(settings) | durations).encode()})


def _numbers(path: str, pattern: str) -> list[int]:
    with contextlib.suppress(OSError):
        if match := re.search(pattern, Path(path).read_text()):
            return [int(group) for group in match.groups()]
    return []
