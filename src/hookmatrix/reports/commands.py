"""The commands that reproduce a failure."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

from hookmatrix.results.model import CaseResult, CellResult
from hookmatrix.system.files import from_here


def quote(word: str) -> str:
    """One shell word, on one line, with nothing in it that a terminal would act on."""
    if word.isprintable():
        return shlex.quote(word)
    escaped = re.sub(rb"[^\w @%+=:,./-]", lambda match: b"\\x%02x" % match[0][0], word.encode(errors="replace"))
    return f"$'{escaped.decode()}'"


def program() -> str:
    """How to call hookmatrix from here: scripts/nox leaves word of its twin."""
    script = os.environ.get("_HOOKMATRIX_SCRIPT")
    shown = near(Path(script)) if script else "hookmatrix"
    return quote(f"./{shown}" if script and "/" not in shown else shown)


def near(path: Path) -> str:
    """A path from the user's folder that a command cannot take for an option."""
    shown = str(from_here(path))
    return f"./{shown}" if shown.startswith("-") else shown


def repro_arguments(cell: CellResult, case: CaseResult | None = None) -> str | None:
    """None for a result from another tool."""
    if not cell.framework:
        return None
    options = {
        "--matrix": _own_matrix(cell),
        "--suite": _own_suite(cell),
        "--cell": cell.id,
        "--case": case and case.label,
    }
    joined = [f"{flag}{'=' if text.startswith('-') else ' '}{quote(text)}" for flag, text in options.items() if text]
    return " ".join(joined)


def _own_matrix(cell: CellResult) -> str | None:
    """The file that --matrix named, if it is here. `repro` does not take it from the results."""
    path = cell.definition.matrix if cell.definition else None
    return path if path and os.path.isfile(path) else None  # noqa: PTH113  (Path.is_file raises on an overlong name)


def _own_suite(cell: CellResult) -> str | None:
    """The folder of the user's suite, if it is here. `repro` does not take it from the results."""
    path = cell.suite.path if cell.suite else None
    return path if path and os.path.isdir(path) else None  # noqa: PTH112  (Path.is_dir raises on an overlong name)
