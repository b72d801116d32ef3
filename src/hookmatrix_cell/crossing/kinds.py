"""Every kind of hook that can be put on or around one module, as data."""

from __future__ import annotations

import itertools
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pytest

from hookmatrix_cell import controls, hooks
from hookmatrix_cell.crossing.reference import Change, Point, Values
from hookmatrix_cell.frameworks.base.adapter import Function, Module
from hookmatrix_cell.harness import Harness
from hookmatrix_cell.marks import needs, requires
from hookmatrix_cell.protocol.capabilities import Capability
from hookmatrix_cell.protocol.hook_kinds import Hook

MODULE = "the hooked module"
"""Stands for the module among a hook's arguments."""
_tags = itertools.count()


@dataclass(frozen=True, kw_only=True)
class Kind:
    name: str
    point: Point
    register: Callable[[Harness, Module, Function], object]
    arguments: Callable[[Values], tuple[Any, ...]] | None
    """What the hook receives. None if frameworks may rightly differ."""
    result: Callable[[tuple[Any, ...], Change], Any] | None = None
    """What the hook returns for its arguments, to make a change. None if it can only observe."""
    plus_one: Function | None = None
    """The hook that adds one, in a form that compilers can read. None keeps the kind in eager mode."""
    marks: list[pytest.MarkDecorator] = field(default_factory=list)

    @property
    def is_forward(self) -> bool:
        return self.point in {Point.INPUT, Point.OUTPUT}


def first_changed(value: Any, change: Function) -> Any:
    """A tensor, or a tuple that begins with one, with that tensor changed."""
    if isinstance(value, tuple):
        return (first_changed(value[0], change), *value[1:])
    return change(value)


def first_of(value: Any) -> Any:
    return first_of(value[0]) if isinstance(value, tuple | list) else value


def _changing(position: int) -> Callable[[tuple[Any, ...], Change], Any]:
    return lambda args, change: first_changed(args[position], change)


def _weight(fw: Harness, module: Module) -> Any:
    """The module's first weight. MindSpore lists a norm's running statistics among the parameters too."""
    return next(weight for weight in fw.adapter.parameters(module) if getattr(weight, "requires_grad", True))


def _globally(kind: Hook) -> Callable[[Harness, Module, Function], object]:
    def register(fw: Harness, module: Module, hook: Function) -> object:
        # A copy of the module carries the tag too. Its id would not do: a later module may be given the same.
        tag = module.hooked_globally = getattr(module, "hooked_globally", next(_tags))

        def on_this_module(caller: Module, *args: Any) -> Any:
            return hook(caller, *args) if getattr(caller, "hooked_globally", None) == tag else None

        return fw.register(kind, None, on_this_module)

    return register


def _on_output(hook_tensor: Callable[[Harness, Any, Function], object]) -> Callable[..., object]:
    """Hook each output of the module from a forward hook, as Grad-CAM does."""

    def register(fw: Harness, module: Module, hook: Function) -> object:
        def watch(module: Module, args: Any, output: Any) -> None:
            if fw.adapter.tracks_gradient(first_of(output)):
                hook_tensor(fw, first_of(output), hook)

        return fw.on_forward(module, watch)

    return register


def _on_output_tensor(fw: Harness, module: Module, hook: Function) -> object:
    if hook is hooks.plus_one:  # a compiler could not read the closure below
        return fw.on_forward(module, hooks.output_gradient_plus_one)
    return _on_output(lambda fw, tensor, hook: fw.on_grad(tensor, hook))(fw, module, hook)


def _on_input_tensor(fw: Harness, module: Module, hook: Function) -> object:
    def watch(module: Module, args: Any) -> None:
        if fw.adapter.tracks_gradient(args[0]):
            fw.on_grad(args[0], hook)

    return fw.on_forward_pre(module, watch)


def _after_accumulation(fw: Harness, module: Module, hook: Function) -> object:
    """Frameworks differ in what they pass, so the hook is shown the stored gradient."""
    weight = _weight(fw, module)
    return fw.register(Hook.POST_ACCUMULATE, weight, lambda *args: hook(fw.stored_gradient(weight)))


def _on_saved_tensors(fw: Harness, module: Module, hook: Function) -> None:
    """The hook unpacks what the module's own computation saves."""
    computation = getattr(module, fw.adapter.forward_method)

    def unpack(tensor: Any) -> Any:
        result = hook(tensor)
        return tensor if result is None else result

    def with_hooks(module: Module, *args: Any) -> Any:
        with fw.saved_tensors_hooks(lambda tensor: tensor, unpack):
            return computation(*args)

    setattr(module, fw.adapter.forward_method, types.MethodType(with_hooks, module))


# The suite's first cases show where a framework lacks a kind. The crossing leaves those out, to stay readable.
_OPTIONS = requires(Capability.HOOK_OPTIONS)
_FORWARD_PASS = requires(Capability.FORWARD_PASS)

# Hooks that are registered in this order also run in it, wherever they change the same value.
KINDS = (
    Kind(
        name="global_forward_pre",
        point=Point.INPUT,
        register=_globally(Hook.GLOBAL_FORWARD_PRE),
        arguments=lambda at: (MODULE, (at.input,)),
        result=_changing(1),
        marks=[requires(Hook.GLOBAL_FORWARD_PRE)],
    ),
    Kind(
        name="forward_pre",
        point=Point.INPUT,
        register=lambda fw, module, hook: fw.on_forward_pre(module, hook),
        arguments=lambda at: (MODULE, (at.input,)),
        result=_changing(1),
        plus_one=hooks.input_plus_one,
        marks=[_FORWARD_PASS],
    ),
    Kind(
        name="forward_pre_kwargs",
        point=Point.INPUT,
        register=lambda fw, module, hook: fw.register(Hook.FORWARD_PRE, module, hook, with_kwargs=True),
        arguments=lambda at: (MODULE, (at.input,), {}),
        result=lambda args, change: (first_changed(args[1], change), args[2]),
        marks=[_OPTIONS],
    ),
    Kind(
        name="global_forward",
        point=Point.OUTPUT,
        register=_globally(Hook.GLOBAL_FORWARD),
        arguments=lambda at: (MODULE, (at.input,), at.output),
        result=_changing(2),
        marks=[requires(Hook.GLOBAL_FORWARD)],
    ),
    Kind(
        name="forward",
        point=Point.OUTPUT,
        register=lambda fw, module, hook: fw.on_forward(module, hook),
        arguments=lambda at: (MODULE, (at.input,), at.output),
        result=_changing(2),
        plus_one=hooks.output_plus_one,
        marks=[_FORWARD_PASS],
    ),
    Kind(
        name="forward_kwargs",
        point=Point.OUTPUT,
        register=lambda fw, module, hook: fw.on_forward(module, hook, with_kwargs=True),
        arguments=lambda at: (MODULE, (at.input,), {}, at.output),
        result=_changing(3),
        marks=[_OPTIONS, needs(controls.with_kwargs_option)],
    ),
    Kind(
        name="always_call",
        point=Point.OUTPUT,
        register=lambda fw, module, hook: fw.on_forward(module, hook, always_call=True),
        arguments=lambda at: (MODULE, (at.input,), at.output),
        result=_changing(2),
        marks=[_OPTIONS, needs(controls.always_call_option)],
    ),
    Kind(
        name="global_backward_pre",
        point=Point.GRAD_OUTPUT,
        register=_globally(Hook.GLOBAL_BACKWARD_PRE),
        arguments=lambda at: (MODULE, (at.grad_output,)),
        result=_changing(-1),
        marks=[requires(Hook.GLOBAL_BACKWARD_PRE)],
    ),
    Kind(
        name="backward_pre",
        point=Point.GRAD_OUTPUT,
        register=lambda fw, module, hook: fw.on_backward_pre(module, hook),
        arguments=lambda at: (MODULE, (at.grad_output,)),
        result=_changing(-1),
        plus_one=hooks.grad_output_plus_one,
        marks=[requires(Hook.BACKWARD_PRE)],
    ),
    Kind(
        name="output_tensor",
        point=Point.GRAD_OUTPUT,
        register=_on_output_tensor,
        arguments=lambda at: (at.grad_output,),
        result=_changing(0),
        plus_one=hooks.plus_one,
    ),
    Kind(
        name="multi_grad",
        point=Point.GRAD_OUTPUT,
        register=_on_output(lambda fw, tensor, hook: fw.on_all_grads([tensor], lambda grads: hook(*grads))),
        arguments=lambda at: (at.grad_output,),
        marks=[requires(Hook.MULTI_GRAD)],
    ),
    Kind(
        name="node",
        point=Point.GRAD_OUTPUT,
        register=_on_output(lambda fw, tensor, hook: fw.on_node(Hook.NODE_PRE, tensor, hook)),
        arguments=lambda at: ((at.grad_output,),),
        result=_changing(0),
        marks=[requires(Hook.NODE_PRE)],
    ),
    Kind(
        name="global_backward",
        point=Point.GRAD_INPUT,
        register=_globally(Hook.GLOBAL_BACKWARD),
        arguments=lambda at: (MODULE, (at.grad_input,), (at.grad_output,)),
        result=_changing(1),
        marks=[requires(Hook.GLOBAL_BACKWARD)],
    ),
    Kind(
        name="backward",
        point=Point.GRAD_INPUT,
        register=lambda fw, module, hook: fw.on_backward(module, hook),
        arguments=lambda at: (MODULE, (at.grad_input,), (at.grad_output,)),
        result=_changing(1),
        plus_one=hooks.grad_input_plus_one,
        marks=[requires(Hook.BACKWARD)],
    ),
    Kind(
        name="input_tensor",
        point=Point.GRAD_INPUT,
        register=_on_input_tensor,
        arguments=lambda at: (at.grad_input,),
        result=_changing(0),
    ),
    Kind(
        name="parameter",
        point=Point.GRAD_WEIGHT,
        register=lambda fw, module, hook: fw.on_grad(_weight(fw, module), hook),
        arguments=lambda at: (at.grad_weight,),
        result=_changing(0),
        plus_one=hooks.plus_one,
        marks=[requires(Capability.LEAF_HOOKS)],
    ),
    Kind(
        name="post_accumulate",
        point=Point.GRAD_WEIGHT,
        register=_after_accumulation,
        arguments=lambda at: (at.grad_weight,),
        marks=[requires(Hook.POST_ACCUMULATE)],
    ),
    Kind(
        name="saved_tensors",
        point=Point.SAVED,
        register=_on_saved_tensors,
        arguments=None,
        result=_changing(0),
        marks=[requires(Hook.SAVED_TENSORS)],
    ),
)

FORWARD_KINDS = frozenset(kind.name for kind in KINDS if kind.is_forward)
GRADIENT_KINDS = frozenset(kind.name for kind in KINDS) - FORWARD_KINDS
WEIGHT_KINDS = frozenset({"parameter", "post_accumulate"})
GLOBAL_KINDS = frozenset(kind.name for kind in KINDS if kind.name.startswith("global_"))
