"""Tensors, their operations and their views. Each derivative is itself made of operations, for second-order passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hookmatrix_cell.programs.reference import graph
from hookmatrix_cell.programs.reference.graph import Node, Value
from hookmatrix_cell.programs.reference.hooks import Hook, HookList
from hookmatrix_cell.programs.reference.run import InvalidProgram, Recomputation, current

# Multiples of 1/64 below 2**15 take 21 bits. In float32, sums of them are exact in any order.
_STEPS_PER_UNIT = 64
_LARGEST = 2**15


class Tensor:
    def __init__(self, data: Any, value: Value | None = None) -> None:
        self.data = np.asarray(data, dtype=float)
        self._value = value
        self.is_frozen = False
        self.is_given = False
        """Whether it is an input or a weight, which a program must not change."""
        self.version = 0
        self.base: Tensor | None = None
        self.places: Any = None
        """For a view, where each element lies in the flattened base."""
        self.views: list[Tensor] = []
        self.may_share_memory: list[Tensor] = []
        """Tensors that hold the same memory in some frameworks, and a copy in others."""
        self.is_unknown = False
        for number in self.data.ravel().tolist():
            if abs(number) >= _LARGEST or not (number * _STEPS_PER_UNIT).is_integer():
                current().ambiguous("float32 would round")
                break

    @classmethod
    def leaf(cls, data: Any, *traits: str, needs_gradient: bool = True) -> Tensor:
        value = Value(None, "on_leaf", *traits)
        tensor = cls(data, value)
        value.tensor = tensor
        tensor.is_given = True
        tensor.is_frozen = not needs_gradient
        return tensor

    @property
    def value(self) -> Value | None:
        """Its place in the graph, or None if it needs no gradient."""
        return None if self.is_frozen else self._value

    def check_is_known(self) -> None:
        if self.is_unknown:
            current().ambiguous("a tensor may or may not have followed an in-place change")

    @property
    def grad(self) -> Tensor | None:
        return self._value.stored_gradient if self._value else None

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if self._value is None:
            raise InvalidProgram("only a leaf stores a gradient")
        self._value.stored_gradient = gradient

    def is_from_outside(self, recomputation: Recomputation) -> bool:
        """Whether it is a tensor that was made before the recomputation, a copy of one, or a view of one."""
        linked = [self]
        for tensor in linked:
            if tensor.value and tensor.value.recomputation is not recomputation:
                return True
            linked += [each for each in (tensor.base, *tensor.may_share_memory) if each and each not in linked]
        return False

    def note(self, trait: str) -> None:
        if self._value:
            self._value.traits.add(trait)

    # Operations

    def __add__(self, other: Tensor | float) -> Tensor:
        if isinstance(other, Tensor):
            return operation(self.data + other.data, [self, other], lambda grad: (grad, grad))
        return operation(self.data + other, [self], lambda grad: (grad,))

    def __mul__(self, other: Tensor | float) -> Tensor:
        if not isinstance(other, Tensor):
            return operation(self.data * other, [self], lambda grad: (grad * other,))
        left, right = self.saved(), other.saved()
        return operation(self.data * other.data, [self, other], lambda grad: (grad * right(), grad * left()))

    def __matmul__(self, other: Tensor) -> Tensor:
        if current().in_autocast:
            current().ambiguous("autocast rounds a matrix product")
        left, right = self.saved(), other.saved()

        def backward(grad: Tensor) -> tuple[Tensor, Tensor]:
            return grad @ right().transpose(), left().transpose() @ grad

        return operation(self.data @ other.data, [self, other], backward)

    def relu(self) -> Tensor:
        mask = Tensor(self.data > 0)
        source = self.saved()

        def backward(grad: Tensor) -> tuple[Tensor]:
            # Some frameworks keep the input for this, and some the result.
            source()
            kept()
            return (grad * mask,)

        result = operation(self.data * mask.data, [self], backward)
        kept = result.saved()
        return result

    def sign(self) -> Tensor:
        if self.value and current().in_backward and current().records_gradients and not self.data.all():
            current().ambiguous("the sign has no derivative at zero")
        return Tensor(np.sign(self.data))

    def sum(self) -> Tensor:
        return operation(self.data.sum(), [self], lambda grad: (_gather(grad, np.zeros(self.data.shape, int)),))

    def detach(self) -> Tensor:
        result = Tensor(self.data)
        link_memory(self, result)
        return result

    def saved(self) -> Callable[[], Tensor]:
        """Keep the tensor for the backward pass."""
        version = self.version

        def load() -> Tensor:
            if self.version != version or self.is_unknown:
                current().ambiguous("a tensor that the backward pass needs was changed in place")
            return self

        return load

    # Views and in-place changes

    def view(self, select: Callable[[Any], Any]) -> Tensor:
        """The view that `select` takes of a NumPy array."""
        base = self.base or self
        own_places = self.places if self.base else np.arange(self.data.size).reshape(self.data.shape)
        result = _gather(self, select(np.arange(self.data.size).reshape(self.data.shape)))
        result.base = base
        result.places = select(own_places)
        result.note("on_view")
        self.note("has_view")
        base.views.append(result)
        if base.value and not result.value:
            link_memory(base, result)
        return result

    def transpose(self) -> Tensor:
        return self.view(np.transpose)

    def change(self, new: Tensor) -> None:
        """Take on the result of an operation on itself. Its hooks stay with the value that it had."""
        base = self.base or self
        family = [base, *base.views]
        _check_change(base, family)
        current().traits.add("in_place")
        if base.views:
            current().traits.add("alias_changed")
            for member in family:
                member.note("alias_changed_in_place")
        self.note("changed_directly")
        if self._value:  # a framework may have handed on the original, not a copy
            self._value.original.traits.add("changed_directly")
        if self.base:
            kept = np.ones(base.data.size)
            kept[self.places] = 0
            mask = Tensor(kept.reshape(base.data.shape))
            rest = operation(base.data * mask.data, [base], lambda grad: (grad * mask,))
            new = rest + _scatter(new, self.places, base.data.shape)
        base.data, base._value = new.data, new._value
        for view in base.views:
            fresh = _gather(base, view.places)
            view.data, view._value = fresh.data, fresh._value
            view.note("on_view")
        for member in family:
            member.version += 1
            if base.views:
                member.note("after_alias_changed")

    # Hooks

    def register_hook(self, function: Callable[..., Any]) -> Hook:
        run = current()
        value = self._hookable()
        hook = value.hooks.add(function)
        if value.uses:
            hook.traits.add("added_after_use")
        if value.frame != run.frame:
            hook.traits.add("on_callers_tensor")
        if run.recomputation:
            hook.traits.add("recomputed")
            if value.recomputation is not run.recomputation:
                run.ambiguous("recomputation hooks a tensor from outside again")
        original = value.copy_of
        while original:
            hook.surroundings.append(original.traits)
            original = original.copy_of
        if value.copy_of:
            run.last_checks.append(lambda: _check_copy(value))
        return hook

    def register_accumulate_hook(self, function: Callable[..., Any]) -> Hook:
        value = self._hookable()
        if value.node:
            raise InvalidProgram("only a leaf stores a gradient")
        return value.accumulate_hooks.add(function)

    def register_node_hook(self, function: Callable[..., Any]) -> Hook:
        value = self._hookable()
        if value.node is None:
            raise InvalidProgram("a leaf has no node")
        current().last_checks.append(lambda: _check_node(value))
        value.node.pre_hooks = value.node.pre_hooks or HookList("node_pre", value.traits)
        return value.node.pre_hooks.add(function)

    def _hookable(self) -> Value:
        if self.value is None:
            raise InvalidProgram("a tensor that needs no gradient cannot be hooked")
        return self.value


def operation(data: Any, inputs: Sequence[Tensor], backward: Callable[..., Sequence[Any]]) -> Tensor:
    """A result, which joins the graph if an input needs a gradient."""
    values = [tensor.value for tensor in inputs]
    if not current().records_gradients or not any(values):
        return Tensor(data)
    node = Node(values, backward)
    node.outputs = [Value(node)]
    return Tensor(data, node.outputs[0])


def pass_through_copies(
    tensors: Sequence[Tensor], backward: Callable[..., Sequence[Any]], *traits: str
) -> list[Tensor]:
    """Copies of the tensors, whose gradients all pass through `backward` together."""
    values = [tensor.value for tensor in tensors]
    if not current().records_gradients or not any(values):
        return list(tensors)
    node = Node(values, backward)
    results = []
    for tensor, original in zip(tensors, values, strict=True):
        value = None
        if original:
            value = Value(node, *traits)
            value.copy_of = original
        node.outputs.append(value)
        results.append(Tensor(tensor.data, value))
        link_memory(tensor, results[-1])
    return results


def link_memory(original: Tensor, copy: Tensor) -> None:
    original.may_share_memory.append(copy)
    copy.may_share_memory.append(original)


def gradients(loss: Tensor, wanted: Sequence[Tensor] | None, *, create_graph: bool = False) -> list[Tensor | None]:
    """The gradients of the `wanted` leaves. Without them, store every leaf's gradient."""
    if loss.value is None:
        raise InvalidProgram("the loss needs no gradient")
    leaves = None if wanted is None else [tensor._hookable() for tensor in wanted]
    seed = Tensor(np.ones(loss.data.shape))
    found = graph.backward(loss.value, seed, wanted=leaves, create_graph=create_graph)
    return [found.get(leaf) for leaf in leaves or ()]


def _gather(tensor: Tensor, places: Any) -> Tensor:
    shape = tensor.data.shape
    return operation(tensor.data.ravel()[places], [tensor], lambda grad: (_scatter(grad, places, shape),))


def _scatter(tensor: Tensor, places: Any, shape: tuple[int, ...]) -> Tensor:
    data = np.zeros(shape)
    np.add.at(data.reshape(-1), places, tensor.data)
    return operation(data, [tensor], lambda grad: (_gather(grad, places),))


def _check_change(base: Tensor, family: Sequence[Tensor]) -> None:
    run = current()
    if not run.records_gradients and base.value:
        run.ambiguous("an in-place change is hidden from the graph")
    if run.recomputation and (base.value is None or base.value.recomputation is not run.recomputation):
        run.ambiguous("recomputation repeats an in-place change")
    # Whatever may hold the same memory now has no known value.
    reached = list(family)
    for tensor in reached:
        if tensor.is_given:
            raise InvalidProgram("an input or a weight is changed in place")
        for other in (*tensor.may_share_memory, *tensor.views, tensor.base):
            if other is not None and other not in reached:
                other.is_unknown = True
                reached.append(other)


def _check_copy(value: Value) -> None:
    """Some frameworks hand on the original tensor. A hook on it must mean the same as on its pass-through copy."""
    original = value.copy_of
    while original:
        if original.uses > 1 or original.hooks.hooks:
            current().ambiguous("a hook may be on a tensor or on its pass-through copy")
        original = original.copy_of


def _check_node(value: Value) -> None:
    if value.copy_of or value.traits & {"on_view", "after_alias_changed", "alias_changed_in_place"}:
        current().ambiguous("frameworks may differ in which node made a tensor")
