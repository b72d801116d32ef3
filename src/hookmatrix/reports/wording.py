"""The phrases that every report shares."""

from __future__ import annotations

import json
import re
from typing import Any

from hookmatrix.errors import ExitCode
from hookmatrix.results.model import CaseResult, CellResult, Results
from hookmatrix_cell.protocol.outcomes import Outcome

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """With control characters written out, so that they reach no terminal and no XML parser."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def tally(cell: CellResult) -> str:
    counts = cell.counts
    return ", ".join(f"{counts[outcome]} {outcome.value}" for outcome in Outcome if counts[outcome])


def status(cell: CellResult) -> str:
    marks = {"experimental": cell.experimental, "partial": cell.partial, "stale": cell.stale}
    notes = [name for name, holds in marks.items() if holds] + ([f"shard {cell.shard}"] if cell.shard else [])
    return cell.status.value + (f" ({', '.join(notes)})" if notes else "")


def times(cell: CellResult) -> str:
    return ", ".join(f"{phase} {duration(seconds)}" for phase, seconds in cell.timings.items() if seconds >= 0.05)


def duration(seconds: float) -> str:
    if seconds >= 60:
        return "{}m{:02}s".format(*divmod(round(seconds), 60))
    return f"{seconds:.0f}s" if seconds >= 10 else f"{seconds:.1f}s"


def value(data: Any, limit: int = 600) -> str:
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return text if len(text) <= limit else text[:limit] + " ..."


def comparison(case: CaseResult) -> list[str]:
    if case.expected is None and case.observed is None:
        return []
    return [f"expected: {value(case.expected)}", f"observed: {value(case.observed)}"]


def conclusion(results: Results) -> str:
    if results.no_cell_ran:
        return "No cell ran"
    failing = [cell for cell in results.cells if cell.exit_code is not ExitCode.OK]
    if failing:
        return f"{len(failing)} of {len(results.cells)} {'cell' if len(results.cells) == 1 else 'cells'} did not pass"
    partial = any(cell.partial or cell.shard for cell in results.cells)
    return "All as expected" + (", in a partial run" if partial else "")


def in_markdown(text: str) -> str:
    """As literal text on one line, also in a table: every punctuation mark that could mean something is a reference."""
    return re.sub(
        r"[\\`*\[\]<>&|~$@#!\n]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", lambda match: f"&#{ord(match[0])};", printable(text)
    )
