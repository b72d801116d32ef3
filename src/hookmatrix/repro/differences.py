"""What still sets a second run apart from the recorded one."""

from __future__ import annotations

from collections.abc import Iterator

from hookmatrix.results.comparison import moved_packages
from hookmatrix.results.model import CellResult
from hookmatrix.results.request import asked_terms, differences, environment_terms

_MOST_PACKAGES = 12
# `repro` chooses its own cases and matrix entry, and the packages below name the framework's version.
_LEFT_OUT = ("selected_cases", "quick", "matrix_entry", "version", "framework_version")


def remaining_differences(then: CellResult, now: CellResult) -> Iterator[str]:
    yield from differences(_terms(then), _terms(now))
    moved = moved_packages(then, now)
    yield from map(str, moved[:_MOST_PACKAGES])
    if len(moved) > _MOST_PACKAGES:
        yield f"and {len(moved) - _MOST_PACKAGES} more packages; `hookmatrix diff` lists them"


def _terms(cell: CellResult) -> dict[str, str]:
    terms = asked_terms(cell) | environment_terms(cell)
    terms["image"] = (cell.image_id or "none")[:19]
    if not cell.image:
        del terms["base_image"]
    return {name: value for name, value in terms.items() if name not in _LEFT_OUT}
