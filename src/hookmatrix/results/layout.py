"""The names of the files in an output folder."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

RESULTS = "results.json"
EARLIER_RESULTS = "results.earlier.json"
"""What results.json held before a run began that has left no result."""
JUNIT = "junit.xml"
PAGE = "index.html"
SUMMARY = "summary.md"
LOG = "log.txt"
VENDOR_LOGS = "vendor-logs"
FINDINGS = "findings"
LOCK = ".hookmatrix.lock"

_MERGED = (RESULTS, EARLIER_RESULTS, JUNIT, PAGE, SUMMARY)
_OF_A_CELL = (RESULTS, EARLIER_RESULTS, JUNIT, LOG, VENDOR_LOGS, FINDINGS)
_START_OF_RESULTS = re.compile(rb'\{"schema":\d+,"merged":(true|false)')
_DRAFT = re.compile(r"\..+\.[0-9a-f]{8}\.draft")


def is_output(path: Path) -> bool:
    """Whether hookmatrix wrote this file or folder. An output folder may lie in a suite, and hold tests too."""
    if path.name == LOCK or _DRAFT.fullmatch(path.name):
        return True
    if path.name in (*_MERGED, *_OF_A_CELL):
        with contextlib.suppress(OSError), path.with_name(RESULTS).open("rb") as file:
            start = _START_OF_RESULTS.match(file.read(32))
            return start is not None and path.name in (_MERGED if start[1] == b"true" else _OF_A_CELL)
    return False
