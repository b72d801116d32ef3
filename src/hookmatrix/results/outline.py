"""Read a large results.json, and keep the details of only some cases.

Parsed at once, a file takes ten times its size in memory. So its lists of cases are parsed a piece at a time.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Callable
from typing import Any

import pydantic_core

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


class OutlineReader:
    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._lists: dict[tuple[int, bytes], list[CaseResult]] = {}
        """By the size and the hash of their bytes. An output folder has each list twice, and it is parsed once."""

    def decode(self, data: bytes, name: str) -> Results:
        """A file that is damaged, or laid out in another way, is read at once."""
        try:
            rest, lists = self._take_out_cases(data)
            results = decode(rest, name)
            cells = [dataclasses.replace(cell, cases=cases) for cell, cases in zip(results.cells, lists, strict=True)]
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError, UnreadableError):
            return decode(data, name)
        return dataclasses.replace(results, cells=cells)

    def _take_out_cases(self, data: bytes) -> tuple[bytes, list[list[CaseResult]]]:
        """The file with empty lists of cases, and those lists."""
        rest, lists = [], []
        place = 0
        while (start := data.find(_START, place)) >= 0:
            start += len(_START)
            rest.append(data[place:start])
            cases, place = self._known_list(data, start) or self._new_list(data, start)
            lists.append(list(cases))
        return b"".join([*rest, data[place:]]), lists

    def _known_list(self, data: bytes, start: int) -> tuple[list[CaseResult], int] | None:
        for key, cases in self._lists.items():
            end = start + key[0]
            if data[end : end + 1] == b"]" and _key(data, start, end) == key:
                return cases, end
        return None

    def _new_list(self, data: bytes, start: int) -> tuple[list[CaseResult], int]:
        """The cases, and the place of the bracket that ends their list."""
        cases: list[CaseResult] = []
        place = start
        while True:
            piece, end = _next_piece(data, place)
            kept = [case if self._wanted(case) else _outline(case) for case in piece]
            cases += adapter(list[CaseResult]).validate_python(kept)
            if data[end : end + 1] != b",":
                self._lists[_key(data, start, end)] = cases
                return cases, end
            place = end + 1


def _key(data: bytes, start: int, end: int) -> tuple[int, bytes]:
    return end - start, hashlib.sha256(memoryview(data)[start:end]).digest()


def _next_piece(data: bytes, start: int) -> tuple[list[dict[str, Any]], int]:
    """Some cases, and the place of the comma or the bracket after them."""
    cut = data.find(_NEXT_CASE, start + _PIECE_BYTES)
    if cut < 0:
        cut = len(data)
    piece = b"[" + data[start:cut] + b"]"
    try:
        return pydantic_core.from_json(piece), cut
    except ValueError:
        # The list ends within the piece, and only the slower parser says where. A cut inside a case raises here too.
        text = piece.decode()
        cases, end = json.JSONDecoder().raw_decode(text)
        return cases, start + len(text[1 : end - 1].encode())


def _outline(case: dict[str, Any]) -> dict[str, Any]:
    outline = {key: case[key] for key in _OUTLINE if key in case}
    if (case.get("nodeid") or "").startswith(LIBRARY_FOLDER):
        outline["nodeid"] = case["nodeid"]
    return outline
