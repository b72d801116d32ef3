"""The graph of a forward pass, and the backward pass over it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from hookmatrix_cell.programs.model import GRADIENT_HOOKS
from hookmatrix_cell.programs.reference.hooks import HookList
from hookmatrix_cell.programs.reference.run import Recomputation, current


class Value:
    """One version of a tensor that needs a gradient. An in-place change gives the tensor a new one."""

    def __init__(self, node: Node | None, *traits: str) -> None:
        run = current()
        self.node = node
        self.traits = set(traits)
        self.hooks = HookList("tensor", self.traits)
        self.accumulate_hooks = HookList("accumulate", self.traits)
        self.uses = 0
        self.frame = run.frame
        self.recomputation = run.recomputation
        self.stored_gradient: Any = None
        self.tensor: Any = None
        """For a leaf, the tensor itself."""
        self.copy_of: Value | None = None
        """The value that this is a mere copy of, at the edge of a module or of a recomputation."""
        if run.in_compiled_code:
            self.traits.add("made_in_compiled_code")

    @property
    def original(self) -> Value:
        """The value behind all pass-through copies."""
        return self.copy_of.original if self.copy_of else self


class Node:
    """One operation. `backward` takes the gradients of its outputs, and gives those of its inputs."""

    def __init__(self, inputs: Sequence[Value | None], backward: Callable[..., Sequence[Any]]) -> None:
        run = current()
        self.inputs = inputs
        self.outputs: list[Value | None] = []
        self.backward = backward
        self.number = next(run.counter)
        self.recomputation = run.recomputation
        self.pre_hooks: HookList | None = None
        for value in filter(None, inputs):
            value.uses += 1
            value.accumulate_hooks.is_in_a_graph = True
            if run.in_compiled_code:
                value.traits.add("used_in_compiled_code")


def backward(root: Value, seed: Any, *, wanted: Sequence[Value] | None, create_graph: bool) -> dict[Value, Any]:
    """Send `seed` back from `root`, and give each leaf's gradient. With no `wanted` leaves, also store them."""
    run = current()
    calls_before = {hook: hook.calls for hook in run.hooks}
    registered = {hook for hook in run.hooks if hook in hook.owner.hooks}
    nodes = _nodes_before(root)
    _check_reentrant_parts(nodes, stores=wanted is None)
    gradients = {root: seed}
    with run.within(in_backward=True, records_gradients=create_graph):
        for node in nodes:
            _run_node(node, gradients)
        for leaf, gradient in gradients.items():
            gradients[leaf] = leaf.hooks.chain(gradient)
            if wanted is None:
                _store(leaf, gradients[leaf])

    skips_a_part = wanted is not None and not set(gradients) <= set(wanted)
    for hook, calls in calls_before.items():
        if hook.owner.kind not in GRADIENT_HOOKS:
            continue
        if skips_a_part:
            hook.has_exact_calls = False
        # A framework may send zeros where the reference sends nothing. Most hooks keep a zero; these do not.
        counts_calls = "changes_hooks" in hook.traits or (hook.owner.is_in_a_graph and wanted is None)
        if counts_calls and (hook.calls == calls or skips_a_part) and hook in registered:
            run.ambiguous("a hook may or may not be called with a zero gradient")
    return gradients


def _nodes_before(root: Value) -> list[Node]:
    """The nodes that the root depends on, the latest first."""
    found = set()
    waiting = [root]
    while waiting:
        node = waiting.pop().node
        if node and node not in found:
            found.add(node)
            waiting += filter(None, node.inputs)
    return sorted(found, key=lambda node: -node.number)


def _run_node(node: Node, gradients: dict[Value, Any]) -> None:
    arrived = []
    for value in node.outputs:
        if value in gradients:
            arrived.append(value.hooks.chain(gradients.pop(value)))
        else:
            arrived.append(None)
    if all(gradient is None for gradient in arrived):
        return
    if node.pre_hooks:
        arrived = node.pre_hooks.chain(tuple(arrived))
    for value, gradient in zip(node.inputs, node.backward(*arrived), strict=True):
        if value is None or gradient is None:
            continue
        if value in gradients:
            gradients[value] = gradients[value] + gradient
        else:
            gradients[value] = gradient


def _store(leaf: Value, gradient: Any) -> None:
    if leaf.stored_gradient is None:
        leaf.stored_gradient = gradient
    else:
        leaf.stored_gradient = leaf.stored_gradient + gradient
    for hook in leaf.accumulate_hooks.each():
        hook(leaf.tensor)


def _check_reentrant_parts(nodes: Sequence[Node], *, stores: bool) -> None:
    """A reentrant recomputation is a backward pass of its own, in which the weights' hooks run once more."""
    run = current()
    passes: dict[Value, set[Recomputation | None]] = {}
    for node in nodes:
        own_pass = node.recomputation if node.recomputation and node.recomputation.reentrant else None
        if own_pass and not stores:
            run.ambiguous("a reentrant recomputation need not work with functional gradients")
        for value in filter(None, node.inputs):
            if value.node is None:
                passes.setdefault(value, set()).add(own_pass)
    for leaf, found in passes.items():
        if len(found) > 1 and (leaf.hooks.hooks or leaf.accumulate_hooks.hooks):
            run.ambiguous("a reentrant recomputation splits a weight's gradient")
