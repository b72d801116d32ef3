"""Asking Linux to switch between this process's threads more often."""

from __future__ import annotations

import ctypes
import os
import platform
import struct
import sys

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
"""The number of that system call. Neither Python nor an older glibc has a function for it."""
_SCHED_ATTR = struct.Struct("IIQiIQQQ")
"""Size, policy, flags, niceness, priority, runtime, deadline, period."""
_KEEP_POLICY = 0x08
_SHORTEST_SLICE_NANOSECONDS = 100_000


def ask_for_short_time_slices() -> None:
    """For this thread and those that it starts. Their share of the cores stays. Linux before 6.12 ignores it."""
    number = _SCHED_SETATTR.get(platform.machine())
    if sys.platform != "linux" or number is None:
        return
    niceness = os.getpriority(os.PRIO_PROCESS, 0)
    attributes = _SCHED_ATTR.pack(_SCHED_ATTR.size, 0, _KEEP_POLICY, niceness, 0, _SHORTEST_SLICE_NANOSECONDS, 0, 0)
    ctypes.CDLL(None).syscall(number, 0, attributes, 0)
