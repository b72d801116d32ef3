"""The usual model, `5 * leaf(2 * x)` with `leaf(h) = 3 * h`, in NumPy, with hooks that change its values."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hookmatrix_cell.inputs import G, X

OUTPUT = "output"
INPUT_GRADIENT = "input gradient"
WEIGHT_GRADIENTS = "weight gradients"


class Point(enum.Enum):
    """What a hook on a module can change."""

    INPUT = enum.auto()
    OUTPUT = enum.auto()
    GRAD_OUTPUT = enum.auto()
    GRAD_INPUT = enum.auto()
    GRAD_WEIGHT = enum.auto()
    SAVED = enum.auto()


@dataclass(frozen=True)
class Change:
    """`value * factor + shift`, for a tensor or an array."""

    factor: float = 1.0
    shift: float = 0.0

    def __call__(self, value: Any) -> Any:
        if self.factor != 1:
            value = value * self.factor
        if self.shift:
            value = value + self.shift
        return value


PLUS_ONE = Change(shift=1.0)
DOUBLED = Change(factor=2.0)

Changes = Sequence[tuple[Point, Change]]
"""The changes on one module, in the order in which their hooks run."""


@dataclass(frozen=True, kw_only=True)
class Values:
    """What passes through the hooked module."""

    input: Any
    output: Any
    grad_output: Any
    grad_input: Any
    grad_weight: Any


def unhooked_values(x: Any = X) -> Values:
    return Values(input=2 * x, output=6 * x, grad_output=5 * G, grad_input=15 * G, grad_weight=10 * G * x)


def results(on_leaf: Changes, on_parent: Changes = (), x: Any = X) -> dict[str, Any]:
    """The output and every gradient. The parent lies between the leaf and the two other factors."""
    leaf_input = _apply(on_leaf, Point.INPUT, _apply(on_parent, Point.INPUT, 2 * x))
    output = _apply(on_parent, Point.OUTPUT, _apply(on_leaf, Point.OUTPUT, 3 * leaf_input))

    grad = 5 * G
    for changes in (on_parent, on_leaf):
        grad = _apply(changes, Point.GRAD_OUTPUT, grad) * _slope(changes, Point.OUTPUT)
    grad_weight = _apply(on_leaf, Point.GRAD_WEIGHT, grad * _apply(on_leaf, Point.SAVED, leaf_input))
    grad = grad * _apply(on_leaf, Point.SAVED, 3)
    for changes in (on_leaf, on_parent):
        grad = _apply(changes, Point.GRAD_INPUT, grad) * _slope(changes, Point.INPUT)
    return {OUTPUT: 5 * output, INPUT_GRADIENT: 2 * grad, WEIGHT_GRADIENTS: [grad * x, grad_weight, G * output]}


def _apply(changes: Changes, point: Point, value: Any) -> Any:
    for at, change in changes:
        if at is point:
            value = change(value)
    return value


def _slope(changes: Changes, point: Point) -> Any:
    """What a hook computes in the forward pass is differentiated like the rest of the model."""
    return _apply(changes, point, 1) - _apply(changes, point, 0)
