"""Read a large results.json, and keep the details of only some cases.

Parsed at once, a file takes ten times its size in memory. So its lists of cases are parsed a piece at a time.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable
from typing import Any

from hookmatrix.results.codec import UnreadableError, adapter, decode
from hookmatrix.results.model import LIBRARY_FOLDER, CaseResult, Results

Wanted = Callable[[dict[str, Any]], bool]
"""Whether a case, as it stands in the file, is to keep its details."""

_PIECE_BYTES = 200_000
# These are as `encode` writes them. Neither can occur inside a string, where a quote is escaped.
_START = b'"cases":['
_NEXT_CASE = b',{"id":"'
# What a cell's status and notes rest on.
_OUTLINE = ("id", "mode", "outcome", "reason", "retries")


def decode_outline(data: bytes, name: str, wanted: Wanted) -> Results:
    """A file that is damaged, or laid out in another way, is left to `decode`."""
    try:
        rest, lists = _take_out_cases(data, wanted)
        results = decode(rest, name)
        cells = [dataclasses.replace(cell, cases=cases) for cell, cases in zip(results.cells, lists, strict=True)]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, UnreadableError):
        return decode(data, name)
    return dataclasses.replace(results, cells=cells)


def _take_out_cases(data: bytes, wanted: Wanted) -> tuple[bytes, list[list[CaseResult]]]:
    """The file with empty lists of cases, and those lists."""
    rest, lists = [], []
    place = 0
    while (start := data.find(_START, place)) >= 0:
        start += len(_START)
        rest.append(data[place:start])
        cases, place = _read_cases(data, start, wanted)
        lists.append(cases)
    return b"".join([*rest, data[place:]]), lists


def _read_cases(data: bytes, start: int, wanted: Wanted) -> tuple[list[CaseResult], int]:
    """The cases, and the place of the bracket that ends their list."""
    cases: list[CaseResult] = []
    while True:
        cut = data.find(_NEXT_CASE, start + _PIECE_BYTES)
        if cut < 0:
            cut = len(data)
        # A cut inside a case would leave a bracket open, and so raise.
        text = f"[{data[start:cut].decode()}]"
        piece, end = json.JSONDecoder().raw_decode(text)
        kept = [case if wanted(case) else _outline(case) for case in piece]
        cases += adapter(list[CaseResult]).validate_python(kept)
        if end < len(text):
            return cases, start + len(text[1 : end - 1].encode())
        if cut == len(data):
            raise ValueError("the list has no end")
        start = cut + 1


def _outline(case: dict[str, Any]) -> dict[str, Any]:
    outline = {key: case[key] for key in _OUTLINE if key in case}
    if (case.get("nodeid") or "").startswith(LIBRARY_FOLDER):
        outline["nodeid"] = case["nodeid"]
    return outline
