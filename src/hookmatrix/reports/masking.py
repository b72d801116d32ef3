"""Results without logins, for writing to a file."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any, TypeVar

from hookmatrix.results.model import CaseResult, CellResult, Results
from hookmatrix.system.redaction import redact

Record = TypeVar("Record", CaseResult, CellResult)

# Only free text. A password that is also a common word must not rename a cell or an outcome.
_OF_A_CELL = ("reason", "notes", "only", "collected", "sources")
_OF_A_CASE = (
    "id",
    "nodeid",
    "topic",
    "summary",
    "reason",
    "expected",
    "observed",
    "observation",
    "traceback",
    "output",
)


def masked(results: Results) -> Results:
    return dataclasses.replace(results, cells=[_masked_cell(cell) for cell in results.cells])


def _masked_cell(cell: CellResult) -> CellResult:
    cases = [_masked_fields(case, _OF_A_CASE) for case in cell.cases]
    return dataclasses.replace(_masked_fields(cell, _OF_A_CELL), cases=cases)


def _masked_fields(record: Record, names: Iterable[str]) -> Record:
    changes = {}
    for name in names:
        value = getattr(record, name)
        if value:
            clean = _masked_value(value)
            if clean != value:
                changes[name] = clean
    return dataclasses.replace(record, **changes) if changes else record


def _masked_value(value: Any) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list):
        return [_masked_value(item) for item in value]
    if isinstance(value, dict):
        return {redact(key): _masked_value(item) for key, item in value.items()}
    return value
