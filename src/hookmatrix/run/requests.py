"""What would be asked of a cell now. A stored result that answers something else is stale."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from hookmatrix.errors import UsageError
from hookmatrix.matrix.cell import Cell
from hookmatrix.matrix.selection import Choice
from hookmatrix.payload.contents import harness_hash
from hookmatrix.payload.folders import entries_hash
from hookmatrix.payload.libraries import library_files
from hookmatrix.payload.suite import suite_files
from hookmatrix.results.model import CellResult, Status
from hookmatrix.results.request import Request, asked_terms
from hookmatrix.results.verdict import as_stale, compare
from hookmatrix.run.options import RunOptions
from hookmatrix.run.preparation import prepare
from hookmatrix.system import resources

_FROM_FILES = ("matrix_entry", "matrix_installs", "expectations", "extra_cases", "harness", "suite")
# A command that only reads results need not repeat the run's flags. It holds a result to those that it is given.
_FROM_FLAGS = {
    "base_image": "base_image",
    "chip": "chip",
    "installs": "install",
    "quick": "quick",
    "libraries": "libraries",
    "watch": "watch",
    "seed": "seed",
    "case_timeout": "case_timeout",
    "cell_timeout": "cell_timeout",
}
# No flag changes these, so the hash of the matrix's entry binds them. A workflow's plan must be short.
_IN_MATRIX_ENTRY = (
    "framework",
    "device",
    "version",
    "python",
    "variables",
    "modes",
    "card_count",
    "memory",
    "cpus",
    "shm",
)


def planned_terms(cell: Cell, options: RunOptions) -> dict[str, str]:
    """All that a run with these options asks of the cell, defaults included. Raise UsageError for bad input."""
    asked = asked_terms(prepare(Choice(cell), options).pending)
    terms = {name: value for name, value in asked.items() if name not in _IN_MATRIX_ENTRY}
    # The defaults of these two mean: whichever the machine has.
    if options.settings.engine != "auto":
        terms["engine"] = options.settings.engine
    if options.settings.platform:
        terms["platform"] = str(options.settings.platform)
    return terms


def as_of_now(result: CellResult, matrix: Sequence[Cell], options: RunOptions) -> CellResult:
    """A stored result, held against the matrix and the settings as they are."""
    # A side result does not answer for its cell, so it can only add failures.
    if not result.framework or result.status is Status.NOT_RUN or result.is_side_result:
        return result
    cell = _cell_of(result, matrix)
    if cell is None:
        return as_stale(result, "the matrix no longer has this cell")
    try:
        terms = _current_terms(cell, options, _FROM_FILES)
    except UsageError as error:
        return as_stale(result, f"its files can no longer be read ({error})")
    return _held_to(terms, result)


def against_files_at_hand(
    result: CellResult, planned: Request, matrix: Sequence[Cell], options: RunOptions
) -> CellResult:
    """A planned result, held against as much of its sources as the merging machine has."""
    if result.definition is None or result.suite is None or result.stale:
        return result
    suite = Path(result.suite.path) if result.suite.path else resources.HOOK_SUITE
    terms = {"harness": harness_hash()}
    with contextlib.suppress(UsageError):
        terms["suite"] = entries_hash(suite_files(suite))

    cell = _cell_of(result, matrix)
    if cell is None:
        return _held_to(terms, result)

    settings = options.settings
    if planned.suite_was_given and not settings.suite:
        cell = dataclasses.replace(cell, suite=suite)
    from_files: Sequence[str] = ()
    # The built-in matrix may only be standing in for the user's own, which need not be on this machine.
    if settings.matrix or Path("matrix.yaml").exists():
        from_files = _FROM_FILES
        terms["matrix_entry"] = cell.entry_hash
    elif settings.suite:
        from_files = ("suite",)
    with contextlib.suppress(UsageError):
        terms |= _current_terms(cell, options, from_files)
    return _held_to(terms, result)


def _current_terms(cell: Cell, options: RunOptions, from_files: Sequence[str]) -> dict[str, str]:
    """Those terms, and the terms of the flags that were given. Raise UsageError if a file cannot be read."""
    terms = asked_terms(prepare(Choice(cell), options).pending)
    given = [term for term, setting in _FROM_FLAGS.items() if getattr(options.settings, setting)]
    return {name: terms[name] for name in (*from_files, *given)}


def _held_to(terms: dict[str, str], result: CellResult) -> CellResult:
    if result.suite and result.suite.libraries:
        terms["libraries"] = entries_hash(library_files(result.framework))
    return compare(dataclasses.replace(Request.of(result), terms=terms), result)


def _cell_of(result: CellResult, matrix: Sequence[Cell]) -> Cell | None:
    return next((cell for cell in matrix if cell.id == result.id), None)
