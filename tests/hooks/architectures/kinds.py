"""The kinds of hook that go on every module, and what such a hook returns to make a change."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING

from architectures.networks import first_of
from hookmatrix_cell import Hook
from hookmatrix_cell.crossing.reference import Point

if TYPE_CHECKING:
    from hookmatrix_cell.frameworks.base.adapter import Tensor


def changed(value, change):
    """The value, with the tensor that it begins with changed."""
    if isinstance(value, dict):
        return {"hidden": change(value["hidden"]), "loss": value["loss"]}
    if not isinstance(value, (tuple, list)):
        return change(value)
    if len(value) == 0 or value[0] is None:
        return tuple(value)
    return (change(value[0]),) + tuple(value[1:])  # noqa: RUF005 (Paddle's SOT fails on a star here)


def changing(position):
    """For a hook that returns a new value for this one of its arguments."""

    def make(change):
        def body(*args):
            return changed(args[position], change)

        return body

    return make


def changing_keywords_too(change):
    def body(module, args, keywords):
        return changed(args, change), {name: change(value) for name, value in keywords.items()}

    return body


# TorchScript takes only plain functions, and needs the annotations.


def bend_input(module, args: tuple[Tensor]) -> tuple[Tensor]:
    return (args[0] + args[0].sin() * 0.5,)


def bend_output(module, args: tuple[Tensor], output: Tensor) -> Tensor:
    return output + output.sin() * 0.5


@dataclasses.dataclass(frozen=True)
class Kind:
    name: str
    point: Point
    make: Callable
    """From a function that changes a tensor, to the hook that does so."""
    register: Callable
    """Takes `fw`, the module or the weight, and the hook. Returns the handle."""
    with_keywords: bool = False
    prepends: bool = False
    on_tensor: bool = False
    """Whether the hook receives one gradient, and no module."""
    shared_hook: Callable | None = None
    """One plain function, which takes the place of a place's own hooks."""

    @property
    def is_forward(self):
        return self.point in (Point.INPUT, Point.OUTPUT)


def _registering(hook_kind, **options):
    return lambda fw, target, hook: fw.register(hook_kind, target, hook, **options)


def _globally(hook_kind):
    def register(fw, module, hook):
        return fw.register(hook_kind, None, lambda caller, *args: hook(caller, *args) if caller is module else None)

    return register


def _on_output_tensor(fw, module, hook):
    """As Grad-CAM does it: a forward hook hooks the output."""

    def hook_the_output(module, args, output, *keywords):
        first_of(output).register_hook(hook)

    return fw.on_forward(module, hook_the_output)


FORWARD_PRE = Kind("pre-hook", Point.INPUT, changing(1), lambda fw, module, hook: fw.on_forward_pre(module, hook))
FORWARD = Kind("forward hook", Point.OUTPUT, changing(2), _registering(Hook.FORWARD))
SHARED_PRE = dataclasses.replace(FORWARD_PRE, shared_hook=bend_input)
SHARED_FORWARD = dataclasses.replace(FORWARD, shared_hook=bend_output)
KEYWORDS_PRE = Kind(
    "pre-hook", Point.INPUT, changing_keywords_too, _registering(Hook.FORWARD_PRE, with_kwargs=True), with_keywords=True
)
KEYWORDS_FORWARD = Kind(
    "forward hook", Point.OUTPUT, changing(3), _registering(Hook.FORWARD, with_kwargs=True), with_keywords=True
)
PREPENDED_PRE = Kind("pre-hook", Point.INPUT, changing(1), _registering(Hook.FORWARD_PRE, prepend=True), prepends=True)
PREPENDED_FORWARD = Kind(
    "forward hook", Point.OUTPUT, changing(2), _registering(Hook.FORWARD, prepend=True, always_call=True), prepends=True
)
GLOBAL_PRE = Kind("pre-hook", Point.INPUT, changing(1), _globally(Hook.GLOBAL_FORWARD_PRE))
GLOBAL_FORWARD = Kind("forward hook", Point.OUTPUT, changing(2), _globally(Hook.GLOBAL_FORWARD))
BACKWARD_PRE = Kind("backward pre-hook", Point.GRAD_OUTPUT, changing(-1), _registering(Hook.BACKWARD_PRE))
BACKWARD = Kind("backward hook", Point.GRAD_INPUT, changing(1), _registering(Hook.BACKWARD))
GLOBAL_BACKWARD_PRE = Kind("backward pre-hook", Point.GRAD_OUTPUT, changing(-1), _globally(Hook.GLOBAL_BACKWARD_PRE))
GLOBAL_BACKWARD = Kind("backward hook", Point.GRAD_INPUT, changing(1), _globally(Hook.GLOBAL_BACKWARD))
OUTPUT_TENSOR = Kind("output tensor hook", Point.GRAD_OUTPUT, changing(0), _on_output_tensor, on_tensor=True)
WEIGHT = Kind("weight hook", Point.GRAD_WEIGHT, changing(0), _registering(Hook.TENSOR), on_tensor=True)
