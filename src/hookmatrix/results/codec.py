"""Read and write results.json."""

from __future__ import annotations

import dataclasses
import functools
import json
from typing import Any

import pydantic_core
from pydantic import TypeAdapter, ValidationError

from hookmatrix.errors import UsageError
from hookmatrix.results.migration import migrated
from hookmatrix.results.model import SCHEMA, CaseResult, CellResult, Results

MAX_BYTES = 1 << 30


class UnreadableError(Exception):
    """A result file is damaged, or is none."""


@functools.cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def encode(results: Results) -> bytes:
    data = adapter(Results).dump_python(results, exclude={"cells"})
    if results.merged:
        data["exit_code"] = int(results.exit_code)
    data["cells"] = [as_data(cell) for cell in results.cells]
    return pydantic_core.to_json(data, inf_nan_mode="null") + b"\n"


def as_data(cell: CellResult) -> dict[str, Any]:
    data: dict[str, Any] = adapter(CellResult).dump_python(cell, mode="json", exclude={"cases"})
    data["cases"] = adapter(list[CaseResult]).dump_python(cell.cases, mode="json", exclude_defaults=True)
    return data


def decode(data: bytes, name: str) -> Results:
    text = data.decode(json.detect_encoding(data), errors="replace")
    try:
        results: Results = adapter(Results).validate_json(text)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        if first["loc"] == ("schema",) and isinstance(first["input"], int) and first["input"] > SCHEMA:
            message = f"{name} has schema {first['input']}, and this hookmatrix reads {SCHEMA}; upgrade hookmatrix"
            raise UsageError(message) from None
        place = ".".join(map(str, first["loc"]))
        cause = f"{place}: {first['msg']}" if place else first["msg"]
        raise UnreadableError(f"{name} is not a whole results file ({cause})") from None
    return dataclasses.replace(results, cells=[migrated(cell) for cell in results.cells])
