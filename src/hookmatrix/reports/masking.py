"""Results without logins and secrets, for writing to a file."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from hookmatrix.results.model import CaseResult, CauseRecord, CellResult, Results
from hookmatrix.system.redaction import redact, redact_output

Record = TypeVar("Record", CaseResult, CauseRecord, CellResult)

# Only free text. A password that is also a common word must not rename a cell or an outcome.
_NAMES_IN_A_CELL = ("only", "collected", "pytest_args")
_OUTPUT_IN_A_CELL = ("reason", "notes", "sources")
_IN_A_CAUSE = ("summary", "link", "evidence", "workaround", "script")
_NAMES_IN_A_CASE = ("id", "nodeid", "file", "topic", "summary", "link")
_OUTPUT_IN_A_CASE = ("reason", "expected", "observed", "observation", "traceback", "output", "hooks")


def masked(results: Results) -> Results:
    return dataclasses.replace(results, cells=[_masked_cell(cell) for cell in results.cells])


def _masked_cell(cell: CellResult) -> CellResult:
    cases = list(map(_masked_case, cell.cases))
    causes = {name: _masked_fields(cause, _IN_A_CAUSE, redact) for name, cause in cell.causes.items()}
    cell = _masked_fields(cell, _NAMES_IN_A_CELL, redact)
    cell = _masked_fields(cell, _OUTPUT_IN_A_CELL, redact_output)
    return dataclasses.replace(cell, cases=cases, causes=causes)


def _masked_case(case: CaseResult) -> CaseResult:
    return with_masked_output(_masked_fields(case, _NAMES_IN_A_CASE, redact))


def with_masked_output(case: CaseResult) -> CaseResult:
    return _masked_fields(case, _OUTPUT_IN_A_CASE, redact_output)


def _masked_fields(record: Record, names: Iterable[str], mask: Callable[[str], str]) -> Record:
    changes = {}
    for name in names:
        value = getattr(record, name)
        if value:
            clean = _masked_value(value, mask)
            if clean != value:
                changes[name] = clean
    return dataclasses.replace(record, **changes) if changes else record


def _masked_value(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, list):
        return [_masked_value(item, mask) for item in value]
    if isinstance(value, dict):
        # Keys are names, which other fields refer to.
        return {redact(key): _masked_value(item, mask) for key, item in value.items()}
    return value
