"""The arrays within inputs, outputs and records, and when two sets of them agree."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterator, Mapping, MutableMapping, MutableSequence, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hookmatrix_cell.frameworks.base.adapter import Adapter
from hookmatrix_cell.harness.mismatches import Tolerance, describe_mismatch

Arrays = dict[str, Any]
"""The arrays within a value, by their paths."""
Path = tuple[tuple[Any, bool], ...]
"""The way to a part of a value: each key, and whether it is the name of an attribute."""

AS_BFLOAT16 = " (bfloat16)"
"""Ends the path of an array that was read as float32, because NumPy lacks its dtype."""
PLAIN_VALUES = (np.ndarray, np.generic, int, float, complex, str)
_USUAL = Tolerance(relative=1e-4, absolute=1e-5)
_HALF_PRECISION = Tolerance(relative=2e-2, absolute=1e-2)
_ACROSS_PRECISIONS = Tolerance(relative=5e-2, absolute=1e-2)


class Mistake(Exception):
    """The comparison can say nothing about hooks. The message gives the cause and the next step."""


def leaves_in(value: Any, adapter: Adapter, path: Path = (), outer: tuple[int, ...] = ()) -> Iterator[tuple[Path, Any]]:
    """Each part that has no parts. Of an object such as a cache, only tensors and plain values count."""
    if id(value) in outer:
        return
    outer = (*outer, id(value))
    if isinstance(value, (adapter.tensor_type, *PLAIN_VALUES)):
        yield path, value
    elif isinstance(value, Mapping):
        for key, member in value.items():
            yield from leaves_in(member, adapter, (*path, (key, False)), outer)
    elif isinstance(value, Sequence):
        for index, member in enumerate(value):
            yield from leaves_in(member, adapter, (*path, (index, False)), outer)
    elif dataclasses.is_dataclass(type(value)):
        for field in dataclasses.fields(value):
            yield from leaves_in(getattr(value, field.name), adapter, (*path, (field.name, True)), outer)
    elif not _holds_data(value):
        yield path, value
    else:
        for name, member in vars(value).items():
            for inner, leaf in leaves_in(member, adapter, (*path, (name, True)), outer):
                if isinstance(leaf, (adapter.tensor_type, *PLAIN_VALUES)):
                    yield inner, leaf


def _holds_data(value: Any) -> bool:
    return hasattr(value, "__dict__") and not callable(value) and not inspect.ismodule(value)


def path_text(path: Path) -> str:
    """An attribute is written as a key is."""
    return "".join(f"[{key!r}]" for key, _ in path)


def contents_of(record: Any, adapter: Adapter, outer: tuple[int, ...] = ()) -> Iterator[tuple[Any, Any]]:
    """Each list, dict and set within a record, with what it holds now. An object's attributes are such a dict."""
    if id(record) in outer or isinstance(record, (adapter.tensor_type, *PLAIN_VALUES)):
        return
    if isinstance(record, MutableMapping):
        yield record, dict(record)
    elif isinstance(record, MutableSequence | set):
        yield record, list(record)
    members = []
    if isinstance(record, Mapping):
        members = list(record.values())
    elif isinstance(record, Sequence):
        members = list(record)
    elif _holds_data(record):
        members = [vars(record)]
    for member in members:
        yield from contents_of(member, adapter, (*outer, id(record)))


def restore(contents: list[tuple[Any, Any]]) -> None:
    for container, content in contents:
        container.clear()
        if isinstance(container, MutableSequence):
            container.extend(content)
        else:
            container.update(content)


def real_values(array: Any) -> Any:
    """Where an array is neither NaN nor infinite."""
    if array.dtype.kind in "fc":
        return np.isfinite(array)
    return np.ones(array.shape, bool)


@dataclass(frozen=True, kw_only=True)
class Closeness:
    """How close two runs must be."""

    tolerance: Tolerance
    across_precisions: bool = False
    """Whether one run may use half precision where the other does not."""

    @classmethod
    def suiting(
        cls, arrays: Arrays, rtol: float | None, atol: float | None, *, across_precisions: bool = False
    ) -> Closeness:
        tolerance = _USUAL
        if across_precisions:
            tolerance = _ACROSS_PRECISIONS
        elif any(path.endswith(AS_BFLOAT16) or array.dtype == np.float16 for path, array in arrays.items()):
            tolerance = _HALF_PRECISION
        if rtol is not None:
            tolerance = dataclasses.replace(tolerance, relative=rtol)
        if atol is not None:
            tolerance = dataclasses.replace(tolerance, absolute=atol)
        else:
            tolerance = dataclasses.replace(tolerance, allows_cancellation=True)
        return cls(tolerance=tolerance, across_precisions=across_precisions)

    def mismatch(self, observed: Arrays, expected: Arrays) -> str | None:
        if self.across_precisions:
            observed, expected = _as_float32(observed), _as_float32(expected)
        return describe_mismatch(observed, expected, self.tolerance)

    def times(self, factor: float) -> Closeness:
        relative, absolute = factor * self.tolerance.relative, factor * self.tolerance.absolute
        tolerance = dataclasses.replace(self.tolerance, relative=relative, absolute=absolute)
        return dataclasses.replace(self, tolerance=tolerance)

    def shows_a_change(self, arrays: Arrays, before: Arrays) -> bool:
        """Whether a real value is new, gone, or so far from what it was that rounding could not hide the change."""
        wider = self.times(2).tolerance
        if any(real_values(before[path]).any() for path in before.keys() - arrays.keys()):
            return True
        for path, array in arrays.items():
            real = real_values(array)
            if not real.any():
                continue
            if path not in before or before[path].shape != array.shape:
                return True
            if describe_mismatch({path: before[path][real]}, {path: array[real]}, wider):
                return True
        return False


def _as_float32(arrays: Arrays) -> Arrays:
    result = {}
    for path, array in arrays.items():
        if array.dtype == np.float16:
            array = array.astype("float32")
        result[path.removesuffix(AS_BFLOAT16)] = array
    return result
