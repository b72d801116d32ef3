"""Reading the backward graph without holding on to it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from hookmatrix_cell.watch.events import Events
from hookmatrix_cell.watch.watcher import Watcher

GRADIENT_ARRIVED = "A gradient arrived, and the hook did not run."
_LEAF = "torch::autograd::AccumulateGrad"
_CHANGED_VIEW = "torch::autograd::CopySlices"
_MOST_VALUES = 1024


class NodeName(NamedTuple):
    number: int
    """Each thread counts for itself."""
    identity: int
    """Python's object for a node comes and goes, but the node's dictionary stays."""


def name_of(node: Any) -> NodeName:
    return NodeName(node._sequence_nr(), id(node.metadata))


def is_leaf(node: Any) -> bool:
    return bool(node.name() == _LEAF)


def is_in_backward_pass() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def is_on_a_seen_thread(tensor: Any, watcher: Watcher, events: Events) -> bool:
    if events.sees_native_threads or tensor.device.type in ("cpu", "meta"):
        return True
    watcher.not_seen("A card runs the backward pass on threads that cannot be seen before Python 3.12.")
    return False


def node_of(tensor: Any) -> Any:
    try:
        return tensor.grad_fn
    except RuntimeError:  # some views may not be used once their base has changed
        return None


def tensors_in(result: object) -> Iterator[tuple[Any, int]]:
    """Each tensor in a module's result, with the number of containers around it. A tuple at the top counts as none."""
    waiting = [(result, -issubclass(type(result), tuple))]
    for value, depth in waiting:
        kind: Any = type(value)
        if issubclass(kind, torch.Tensor):
            yield value, depth
        elif len(waiting) < _MOST_VALUES:
            waiting += [(member, depth + 1) for member in _members(value)[:_MOST_VALUES]]


def _members(value: Any) -> list[object]:
    kind = type(value)
    if issubclass(kind, dict):
        return list(dict.values(value))
    if issubclass(kind, tuple):
        return list(tuple.__iter__(value))
    if issubclass(kind, list):
        return list.copy(value)
    if dataclasses.is_dataclass(kind):
        return list(getattr(value, "__dict__", {}).values())
    return []


class Graph:
    """The nodes that a backward pass from the roots runs. With `inputs`, only those that lead to one of them."""

    def __init__(self, roots: Sequence[Any], inputs: Sequence[Any]) -> None:
        nodes = [node for node in map(_edge_node, roots) if node is not None]
        parents: dict[Any, list[Any]] = {node: [] for node in nodes}
        for node in nodes:
            for child, _ in node.next_functions:
                if child is not None:
                    if child not in parents:
                        nodes.append(child)
                    parents.setdefault(child, []).append(node)
        if inputs:
            nodes = _leading_to(inputs, parents)

        self.is_whole = not inputs
        self.leaves = []
        self._first_uses: dict[int, float] = {}
        self._by_number: dict[int, list[Any]] = {}
        self._changed_bases = set()
        for node in nodes:
            self._by_number.setdefault(node._sequence_nr(), []).append(node)
            if is_leaf(node):
                self.leaves.append(node.variable)
                numbers = [parent._sequence_nr() for parent in parents[node]]
                self._first_uses[id(self.leaves[-1])] = min(numbers, default=math.inf)
            elif node.name() == _CHANGED_VIEW and node.next_functions[0][0] is not None:
                self._changed_bases.add(name_of(node.next_functions[0][0]))

    def has(self, name: NodeName) -> bool:
        return any(name_of(node) == name for node in self._by_number.get(name.number, ()))

    def first_use(self, leaf: Any) -> float:
        """The number of the oldest node that sends a gradient to the leaf."""
        return self._first_uses.get(id(leaf), math.inf)

    def changes_view_of(self, base: NodeName) -> bool:
        return base in self._changed_bases


def _edge_node(value: Any) -> Any:
    if issubclass(type(value), torch.Tensor):
        return node_of(value)
    return value.node


def _leading_to(inputs: Sequence[Any], parents: dict[Any, list[Any]]) -> list[Any]:
    """An input's own node is not run, unless it leads to another input. A leaf's hooks are."""
    ends = {_edge_node(value) for value in inputs}
    leaves = set(map(id, inputs))
    nodes = [node for node in parents if is_leaf(node) and (node in ends or id(node.variable) in leaves)]
    nodes += [parent for end in ends for parent in parents.get(end, ())]
    nodes = list(dict.fromkeys(nodes))
    found = set(nodes)
    for node in nodes:
        for parent in parents[node]:
            if parent not in found:
                found.add(parent)
                nodes.append(parent)
    return nodes
