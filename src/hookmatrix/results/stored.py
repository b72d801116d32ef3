"""The results that an output folder holds, for a command that is about to write there."""

from __future__ import annotations

import contextlib
from pathlib import Path

from hookmatrix.errors import UsageError
from hookmatrix.results.codec import UnreadableError, decode
from hookmatrix.results.layout import RESULTS, is_output
from hookmatrix.results.merging import checked
from hookmatrix.results.model import CellResult, Results


def holds_results(out: Path) -> bool:
    return is_output(out / RESULTS) or any(map(is_output, out.glob(f"*/{RESULTS}")))


def read(path: Path) -> Results | None:
    """None if the file is absent, or is no whole results file."""
    with contextlib.suppress(OSError, UnreadableError, UsageError):
        return decode(path.read_bytes(), str(path))
    return None


def read_cell(folder: Path) -> CellResult | None:
    """The result in a cell's own folder."""
    results = read(folder / RESULTS)
    if results is None or results.merged or len(results.cells) != 1:
        return None
    return checked(results.cells[0])


def own_results(out: Path, pattern: str = "*") -> dict[Path, CellResult]:
    """The result in each cell's folder whose name matches, by that folder."""
    found = {}
    for path in sorted(out.glob(f"{pattern}/{RESULTS}")):
        cell = read_cell(path.parent)
        if cell:
            found[path.parent] = cell
    return found
