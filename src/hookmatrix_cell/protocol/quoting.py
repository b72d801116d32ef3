"""Code and values as text for a bug report. Nothing here calls into a framework or reads a tensor."""

from __future__ import annotations

import enum
import functools
import inspect
import textwrap
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from hookmatrix_cell.protocol.excerpt import shorten

_SOURCE_SIZE = 6_000
_MOST_ITEMS = 16


@functools.cache
def source_of(definition: CodeType | type) -> str:
    """Empty if there is no file to read it from."""
    try:
        text = inspect.getsource(definition)
    except Exception:  # also the tokenizer's errors, where a file has changed since it was imported
        return ""
    return shorten(textwrap.dedent(text).rstrip(), _SOURCE_SIZE)


def is_array(value: Any) -> bool:
    """A suite of the user's own may run without NumPy, so it is not imported."""
    return (type(value).__module__, type(value).__name__) == ("numpy", "ndarray")


def literal(value: Any, show_other: Callable[[Any], str]) -> str:
    """Plain data as Python would write it. `show_other` names everything else."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if value is None or type(value) in (bool, int, float, str):
        return shorten(repr(value), 200)
    if is_array(value):
        return _array(value)
    if type(value) in (list, tuple) and len(value) <= _MOST_ITEMS:
        items = ", ".join(literal(item, show_other) for item in value)
        if isinstance(value, list):
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"
    return show_other(value)


def is_top_level(function: FunctionType) -> bool:
    """Whether it has a definition of its own. A lambda or a nested function is quoted with what holds it."""
    return "<" not in function.__qualname__


def _array(array: Any) -> str:
    if array.size > _MOST_ITEMS or array.dtype.kind not in "fiub":
        return f"<{array.dtype} array of shape {array.shape}>"
    # Seven digits give 1.1 for a float32, not 1.100000023841858.
    return f'array({_rounded(array.tolist())}, "{array.dtype}")'


def _rounded(values: Any) -> Any:
    if isinstance(values, list):
        return [_rounded(value) for value in values]
    return float(f"{values:.7g}") if isinstance(values, float) else values
