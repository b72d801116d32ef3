"""What a model can be compared under, beside the case's mode."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hookmatrix_cell.frameworks.base.adapter import Function, Module, Tensor
from hookmatrix_cell.frameworks.base.lookup import MissingApi
from hookmatrix_cell.harness.comparing.values import Mistake
from hookmatrix_cell.harness.running import Running


@dataclass(frozen=True, kw_only=True)
class Condition:
    name: str = ""
    apply: Callable[[Running, Module], Module] = lambda fw, net: net
    """From the hooked model to the one that is called."""
    copies: bool = False
    """Whether the result is a model of its own. It is then made anew for each step."""
    casts: bool = False
    on_ranks: bool = False
    needs_gradients: bool = False
    advice: str = ""
    """What commonly goes wrong with a hook under it."""

    def around(self, fw: Running, call: Function) -> Function:
        """The forward pass. The backward pass does not belong in an autocast context."""
        if not self.casts or fw.adapter.mixed_precision_scope() is None:
            return call

        def casting(*args: Any, **keywords: Any) -> Any:
            with fw.adapter.mixed_precision_scope():
                return call(*args, **keywords)

        return casting

    def whole_gradients(self, fw: Running, model: Module, gradients: Sequence[Tensor]) -> list[Tensor]:
        if self.name == "ddp":
            return fw.adapter.averaged(model, gradients)
        return [fw.adapter.gathered(gradient) for gradient in gradients]


def _sharded(fw: Running, net: Module) -> Module:
    try:
        return fw.adapter.sharded(net)
    except MissingApi:  # the framework may well have a way of its own
        name = fw.adapter.spec.name
        raise Mistake(f"hookmatrix cannot shard a model of {name}; give `under` a function that does") from None


_COPIED_OBJECT = (
    "A hook that is a method, a partial or an object is copied too, with all that it refers to, "
    "and a weight's hooks are not copied. Register the hooks on the copy."
)
_CONDITIONS = (
    Condition(
        name="recomputation",
        needs_gradients=True,
        apply=lambda fw, net: fw.adapter.recomputed_whole(net),
        advice="Recomputation runs forward hooks again. Have them give the same result then, and record by key.",
    ),
    Condition(name="autocast", apply=lambda fw, net: fw.adapter.mixed_precision_model(net), casts=True),
    Condition(name="copying", apply=lambda fw, net: copy.deepcopy(net), copies=True, advice=_COPIED_OBJECT),
    Condition(
        name="saving",
        apply=lambda fw, net: pickle.loads(pickle.dumps(net)),
        copies=True,
        advice=f"Only a function at the top of a module can be pickled. {_COPIED_OBJECT}",
    ),
    Condition(name="ddp", apply=lambda fw, net: fw.adapter.replicated(net), on_ranks=True),
    Condition(name="fsdp", apply=_sharded, on_ranks=True),
)


def condition_for(fw: Running, under: str | Callable[[Module], Module | None] | None) -> Condition:
    if under is None:
        return Condition()
    if callable(under):
        return _of_function(under)
    by_name = {condition.name: condition for condition in _CONDITIONS}
    if under not in by_name:
        raise Mistake(f"under={under!r} is unknown; give a function of the model, or one of {', '.join(by_name)}")
    # Without a group, a framework may run its parallel model as an ordinary one.
    if by_name[under].on_ranks and not fw.adapter.has_joined():
        raise Mistake(f'under="{under}" needs two ranks; mark the case with @on_two_ranks')
    return by_name[under]


def _of_function(function: Callable[[Module], Module | None]) -> Condition:
    """The user's own. It may change the model in place, and return nothing."""

    def apply(fw: Running, net: Module) -> Module:
        result = function(net)
        return net if result is None else result

    return Condition(name=getattr(function, "__name__", type(function).__name__), apply=apply)
