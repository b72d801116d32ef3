"""Driver versions, read from the files that the vendors' drivers publish."""

from __future__ import annotations

import re
from pathlib import Path

_SOURCES = {
    "cuda": (Path("/proc/driver/nvidia/version"), r"NVRM version:.*?\s(\d+\.\d+(?:\.\d+)?)\s"),
    "npu": (Path("/usr/local/Ascend/driver/version.info"), r"(?m)^Version=(\S+)"),
}


def driver_version(device: str) -> str | None:
    """The version of the device's driver, or None where it cannot be read."""
    if device not in _SOURCES:
        return None
    path, pattern = _SOURCES[device]
    try:
        found = re.search(pattern, path.read_text(errors="replace"))
    except OSError:
        return None
    return found.group(1) if found else None
