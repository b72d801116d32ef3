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
from hookmatrix.payload.suite import suite_files
from hookmatrix.results.model import CellResult, Status
from hookmatrix.results.request import Request, asked_terms
from hookmatrix.results.verdict import as_stale, compare
from hookmatrix.run.options import RunOptions
from hookmatrix.run.preparation import prepare
from hookmatrix.settings import Settings
from hookmatrix.system import resources
from hookmatrix.system.files import tree_hash

_FROM_FILES = ("matrix_entry", "expectations", "extra_cases", "harness", "suite")
# Each of these can be given to the run alone, so it is left open unless it is given here too.
_FROM_SETTINGS = {"base_image": "base_image", "chip": "chip", "installs": "install", "seed": "seed"}


def current_terms(cell: Cell, settings: Settings) -> dict[str, str]:
    """Raise UsageError if the cell's files cannot be read."""
    terms = asked_terms(prepare(Choice(cell), RunOptions(settings=settings)).pending)
    given = [term for term, setting in _FROM_SETTINGS.items() if getattr(settings, setting)]
    return {name: terms[name] for name in (*_FROM_FILES, *given)}


def planned_terms(cell: Cell, settings: Settings) -> dict[str, str]:
    """The terms for a plan, which is often made before the suite is chosen or a wheel is built."""
    try:
        terms = current_terms(cell, settings)
    except UsageError:
        return {"matrix_entry": cell.entry_hash, "harness": harness_hash()}
    if cell.suite is None:
        terms["hook_suite"] = terms.pop("suite")
    return terms


def as_of_now(result: CellResult, matrix: Sequence[Cell], settings: Settings) -> CellResult:
    """A stored result, held against the matrix and the settings as they are."""
    if not result.framework or result.status is Status.NOT_RUN:
        return result
    cell = _cell_of(result, matrix)
    if cell is None:
        return as_stale(result, "the matrix no longer has this cell")
    try:
        terms = current_terms(cell, settings)
    except UsageError as error:
        return as_stale(result, f"its files can no longer be read ({error})")
    return compare(dataclasses.replace(Request.of(result), terms=terms), result)


def against_files_at_hand(result: CellResult, matrix: Sequence[Cell], settings: Settings) -> CellResult:
    """A planned result, held against as much of its sources as the merging machine has."""
    if result.definition is None or result.suite is None or result.stale:
        return result
    terms = {"harness": harness_hash(), "hook_suite": tree_hash(suite_files(resources.HOOK_SUITE))}
    if result.suite.path:
        with contextlib.suppress(UsageError):
            terms["suite"] = tree_hash(suite_files(Path(result.suite.path)))
    cell = _cell_of(result, matrix)
    if cell is not None:
        terms |= planned_terms(cell, settings)
    return compare(dataclasses.replace(Request.of(result), terms=terms), result)


def _cell_of(result: CellResult, matrix: Sequence[Cell]) -> Cell | None:
    return next((cell for cell in matrix if cell.id == result.id), None)
