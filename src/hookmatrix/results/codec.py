"""Read and write results.json."""

from __future__ import annotations

import codecs
import dataclasses
import functools
import json
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter, ValidationError

from hookmatrix.errors import UsageError
from hookmatrix.results.model import SCHEMA, CaseResult, CellResult, Results, Status, judge

MAX_BYTES = 1 << 30
_BATCH = 5000


class UnreadableError(Exception):
    """A result file is damaged, or is none."""


@functools.cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def encode(results: Results) -> Iterator[bytes]:
    """In pieces, so that a large result is never in memory twice."""
    head = adapter(Results).dump_json(results, exclude={"cells"})
    yield head[:-1] + (b',"exit_code":%d' % results.exit_code if results.merged else b"") + b',"cells":['
    for index, cell in enumerate(results.cells):
        yield b",\n" if index else b"\n"
        yield adapter(CellResult).dump_json(cell, exclude={"cases"})[:-1] + b',"cases":['
        for start in range(0, len(cell.cases), _BATCH):
            batch = adapter(list[CaseResult]).dump_json(cell.cases[start : start + _BATCH], exclude_defaults=True)
            yield (b"," if start else b"") + batch[1:-1]
        yield b"]}"
    yield b"\n]}\n"


def decode(data: bytes, name: str) -> Results:
    if len(data) > MAX_BYTES:
        raise UnreadableError(f"{name} is larger than {MAX_BYTES >> 30} GiB")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", errors="replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        results: Results = adapter(Results).validate_json(data)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        if first["loc"] == ("schema",) and isinstance(first["input"], int) and first["input"] > SCHEMA:
            message = f"{name} has schema {first['input']}, and this hookmatrix reads {SCHEMA}; upgrade hookmatrix"
            raise UsageError(message) from None
        place = ".".join(map(str, first["loc"]))
        raise UnreadableError(f"{name} is not a whole results file ({place and place + ': '}{first['msg']})") from None
    return dataclasses.replace(results, cells=[_checked(cell) for cell in results.cells])


def _checked(cell: CellResult) -> CellResult:
    """A file's word for `passed` is not enough: its cases must bear it out."""
    if cell.status is not Status.PASSED:
        return cell
    status, reason = judge(cell.cases)
    if lost := set(cell.collected).difference(case.label for case in cell.cases) if cell.collected else None:
        status, reason = Status.ERROR, f"{len(lost)} collected cases have no outcome, such as {min(lost)}"
    return dataclasses.replace(cell, status=status, reason=reason or cell.reason)


def as_data(cell: CellResult) -> dict[str, Any]:
    data: dict[str, Any] = json.loads(adapter(CellResult).dump_json(cell))
    return data
