"""Values as JSON data that TOML can hold as well, and when two such descriptions agree."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hookmatrix_cell.verdicts.departure import same


class Word(str):
    """Stands for what TOML cannot hold, such as None or a key that is a number. It equals no ordinary string."""

    __slots__ = ()


class Opaque(str):
    """Stands for a value that cannot be compared. It equals nothing."""

    __slots__ = ()


class Describer:
    """Not a dataclass, whose methods Paddle's SOT cannot find when it traces a spy."""

    def __init__(
        self, *, tensor_type: Any, read_tensor: Callable[[Any], Any], names: Mapping[str, Any], mark_lists: bool
    ) -> None:
        self.tensor_type = tensor_type
        self.read_tensor = read_tensor
        self.names = names
        """Objects that appear by these names."""
        self.mark_lists = mark_lists
        """Whether a list is told from a tuple."""

    def describe(self, value: Any) -> Any:
        for name, named in self.names.items():
            if value is named:
                return name
        if isinstance(value, self.tensor_type):
            array = self.read_tensor(value)
            if array.dtype == np.float32:
                return self.describe_array(array)
            return {str(array.dtype): self.describe_array(array)}
        if isinstance(value, np.ndarray | np.generic):
            return self.describe_array(value)
        if isinstance(value, list) and self.mark_lists:
            return {"list": [self.describe(item) for item in value]}
        if isinstance(value, tuple | list):
            return [self.describe(item) for item in value]
        if isinstance(value, Mapping):
            return self._describe_mapping(value)
        return _describe_scalar(value)

    def describe_array(self, array: Any) -> Any:
        if array.size == 0 and array.ndim > 1:  # nested lists would lose the shape
            return Word(f"empty {array.shape}")
        return _map_leaves(array.tolist(), _describe_scalar)

    def _describe_mapping(self, mapping: Mapping[Any, Any]) -> Any:
        described = {}
        for key, item in mapping.items():
            name = key if isinstance(key, str) else Word(key)
            described[name] = self.describe(item)
        if len(described) < len(mapping):
            return Opaque("some mapping whose keys read alike")
        return described


def _describe_scalar(value: Any) -> Any:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return Word(value)
    if isinstance(value, str | int | float):
        return value
    return Opaque(f"some {type(value).__name__}")


def agree(observed: Any, expected: Any, rtol: float, atol: float) -> bool:
    return same(observed, expected, rtol, atol) and _same_sorts(observed, expected)


def _same_sorts(left: Any, right: Any) -> bool:
    """Whether two descriptions that read alike have their stand-ins in the same places."""
    if isinstance(left, dict):
        pairs = zip(sorted(left), sorted(right), strict=True)
        return all(_same_sorts(a, b) and _same_sorts(left[a], right[b]) for a, b in pairs)
    if isinstance(left, list):
        return all(map(_same_sorts, left, right))
    return not isinstance(left, Opaque) and isinstance(left, Word) == isinstance(right, Word)


def opaque_parts(description: Any) -> list[str]:
    leaves: list[Any] = []
    _map_leaves(description, leaves.append)
    return [leaf for leaf in leaves if isinstance(leaf, Opaque)]


def for_the_record(description: Any, *, exact: bool = False) -> Any:
    """Plain data, with seven digits unless `exact`: all that a float32 holds."""

    def plain(leaf: Any) -> Any:
        if isinstance(leaf, Word | Opaque):
            return str.__str__(leaf)
        if isinstance(leaf, float) and not exact:
            return float(f"{leaf:.7g}") + 0.0  # adding zero turns -0.0 into 0.0
        return leaf

    return _map_leaves(description, plain)


def _map_leaves(data: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(data, dict):
        return {str.__str__(key): _map_leaves(item, function) for key, item in data.items()}
    if isinstance(data, list):
        return [_map_leaves(item, function) for item in data]
    return function(data)
