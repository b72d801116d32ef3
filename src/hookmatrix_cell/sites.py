"""The five places at which the leaf of `fw.model()` can be hooked, for cases that hold at all of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hookmatrix_cell import hooks
from hookmatrix_cell.frameworks.base.adapter import Function, Module, Tensor
from hookmatrix_cell.harness import Harness
from hookmatrix_cell.harness.hooking import Handle
from hookmatrix_cell.inputs import G, X


@dataclass(frozen=True, kw_only=True)
class Site:
    name: str
    register: Callable[..., Handle]
    """`register(fw, leaf, hook, **options)`."""
    measure: Callable[[Harness, Module], Tensor]
    """Run the model and give the output or gradient that a hook here changes."""
    value: Any
    """What a hook here receives."""
    factor: float
    """What that value is multiplied by on its way to the measurement."""
    plus_one: Function
    doubled: Function
    minus_three: Function

    def result(self, change: Callable[[Any], Any] = lambda value: value) -> Any:
        """The measurement when hooks make this change to the value."""
        return self.factor * change(self.value)


FORWARD_PRE = Site(
    name="forward_pre",
    register=lambda fw, leaf, hook, **options: fw.on_forward_pre(leaf, hook, **options),
    measure=lambda fw, net: fw.forward(net, X),
    value=2 * X,
    factor=15,
    plus_one=hooks.input_plus_one,
    doubled=hooks.input_doubled,
    minus_three=hooks.input_minus_three,
)
FORWARD = Site(
    name="forward",
    register=lambda fw, leaf, hook, **options: fw.on_forward(leaf, hook, **options),
    measure=lambda fw, net: fw.forward(net, X),
    value=6 * X,
    factor=5,
    plus_one=hooks.output_plus_one,
    doubled=hooks.output_doubled,
    minus_three=hooks.output_minus_three,
)
BACKWARD_PRE = Site(
    name="backward_pre",
    register=lambda fw, leaf, hook, **options: fw.on_backward_pre(leaf, hook, **options),
    measure=lambda fw, net: fw.backward(net, X).input,
    value=5 * G,
    factor=6,
    plus_one=hooks.grad_output_plus_one,
    doubled=hooks.grad_output_doubled,
    minus_three=hooks.grad_output_minus_three,
)
BACKWARD = Site(
    name="backward",
    register=lambda fw, leaf, hook, **options: fw.on_backward(leaf, hook, **options),
    measure=lambda fw, net: fw.backward(net, X).input,
    value=15 * G,
    factor=2,
    plus_one=hooks.grad_input_plus_one,
    doubled=hooks.grad_input_doubled,
    minus_three=hooks.grad_input_minus_three,
)
PARAMETER = Site(
    name="parameter",
    register=lambda fw, leaf, hook, **options: fw.on_grad(leaf.weight, hook, **options),
    measure=lambda fw, net: fw.backward(net, X).weights[1],
    value=10 * G * X,
    factor=1,
    plus_one=hooks.plus_one,
    doubled=hooks.doubled,
    minus_three=hooks.minus_three,
)
