"""The cores and the memory that this process may use, within a container's limits too."""

from __future__ import annotations

import contextlib
import math
import os
import re
from pathlib import Path

MEMORY_FOR_A_WORKER = 3 << 29


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A control group's quota and period, under cgroups v2 and v1. Neither matches if there is no limit.
    quota = _numbers("/sys/fs/cgroup/cpu.max", r"(\d+) (\d+)")
    quota += _numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", r"^(\d+)")
    quota += _numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", r"^(\d+)")
    if len(quota) < 2:
        return allowed
    return min(allowed, math.ceil(quota[0] / quota[1]))


def memory() -> int:
    """In bytes."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [kibibytes << 10 for kibibytes in _numbers("/proc/meminfo", r"MemAvailable: +(\d+)")]
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        limits += _numbers(f"/sys/fs/cgroup/{limit}", r"(\d+)")
    return min(limits)


def most_workers() -> int:
    return max(1, min(cores(), memory() // MEMORY_FOR_A_WORKER))


def out_of_memory_kills() -> int:
    """How many processes of this control group the kernel has killed for memory."""
    files = ("memory.events", "memory/memory.oom_control")
    return sum(count for file in files for count in _numbers(f"/sys/fs/cgroup/{file}", r"(?m)^oom_kill (\d+)"))


def _numbers(path: str, pattern: str) -> list[int]:
    with contextlib.suppress(OSError):
        if match := re.search(pattern, Path(path).read_text()):
            return [int(group) for group in match.groups()]
    return []
