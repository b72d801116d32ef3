"""Hooks on tensors. No reference to a parameter is kept, not even a weak one, which `swap_tensors` would refuse."""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from types import FrameType, ModuleType
from typing import Any

import torch

from hookmatrix_cell.frameworks.torch.watch_graph import (
    GRADIENT_ARRIVED,
    Graph,
    NodeName,
    is_leaf,
    is_on_a_seen_thread,
    name_of,
    node_of,
)
from hookmatrix_cell.protocol.hook_kinds import Hook, Target
from hookmatrix_cell.watch.events import Events
from hookmatrix_cell.watch.frames import first_argument
from hookmatrix_cell.watch.registration import Registration
from hookmatrix_cell.watch.watcher import Watcher

_MOST_VIEWS = 4096


@dataclass(frozen=True)
class _View:
    """A hook on a view is lost if the view is changed in place."""

    base: NodeName
    is_whole: bool
    tensor: weakref.ref[Any]


class TensorHooks:
    def __init__(self, watcher: Watcher, events: Events) -> None:
        self._watcher = watcher
        self._events = events
        self._on_views: dict[int, Registration] = {}
        """By number, until they have run. They are kept here because a lost hook is no longer live."""
        self._gathered: dict[Hashable, int] = {}
        """For the hooks of a sharded weight, the id of the gathered copy that gets its gradient."""
        self._has_swapped = False
        events.on_start(torch.utils.swap_tensors, self._swapped)
        events.on_import("torch.distributed.fsdp._fully_shard._fsdp_param", self._follow_sharding)

    def describe(self, tensor: Any, store: Any) -> dict[str, Any]:
        """The arguments with which a tensor's hook is registered."""
        with torch._C.DisableTorchFunction():
            is_counted = is_on_a_seen_thread(tensor, self._watcher, self._events)
            details = {"owner": id(store), "is_counted": is_counted, "target": _in_words(tensor)}
            node = node_of(tensor)
            if node is None:
                return details | {"found_by": id(store)}
            # After a change in place, new hooks may join the old ones, at the old node.
            earlier = self._watcher.hooks.of(id(store))
            details |= {"found_by": earlier[0].found_by if earlier else name_of(node), "is_lasting": False}
            base = tensor._base
            if base is not None and node_of(base) is not None:
                details["detail"] = _View(name_of(node_of(base)), base.numel() == tensor.numel(), weakref.ref(tensor))
            return details

    def registered(self, hook: Registration, number: int) -> None:
        if hook.detail is not None:
            self._on_views[number] = hook
            if len(self._on_views) > _MOST_VIEWS:
                self._on_views.pop(next(iter(self._on_views)), None)

    def removed(self, number: int) -> None:
        self._on_views.pop(number, None)

    def find(self) -> list[Hashable]:
        """The tensors whose hooks the engine may be calling."""
        node = torch._C._current_autograd_node()
        if node is None:
            return []
        if not is_leaf(node):
            return [name_of(node)]
        with torch._C.DisableTorchFunction():
            return _stores_of(node.variable)

    def idle_since(self, began: int) -> list[Registration]:
        for number, hook in list(self._on_views.items()):
            if hook.calls:
                self._on_views.pop(number, None)
        on_tensors = [hook for hook in self._watcher.hooks if hook.kind.target is Target.TENSOR]
        on_leaves = [hook for hook in on_tensors if hook.found_by == hook.owner and hook.is_live()]
        hooks = on_leaves + list(self._on_views.values())
        return [hook for hook in hooks if hook.is_counted and max(hook.last_run, hook.created) < began]

    def judge(self, idle: list[Registration], graph: Graph, frame: FrameType) -> None:
        leaves = [leaf for leaf in graph.leaves if leaf.requires_grad]
        stores = {store for leaf in leaves for store in _stores_of(leaf)}
        identities = set(map(id, leaves))
        for hook in idle:
            if hook.detail is not None:
                if _is_lost(hook.detail, graph):
                    self._watcher.bypassed(hook, frame, GRADIENT_ARRIVED, "changed-view-loses-its-hook")
            elif hook.owner in stores and (hook.kind is Hook.TENSOR or graph.is_whole):
                cause = "swapping-silences-parameter-hooks" if self._has_swapped else None
                self._watcher.bypassed(hook, frame, GRADIENT_ARRIVED, cause)
            elif self._gathered.get(hook.owner) in identities:
                self._watcher.bypassed(hook, frame, GRADIENT_ARRIVED, "sharding-bypasses-weight-hooks")

    def _swapped(self, frame: FrameType) -> None:
        self._has_swapped = True

    def _follow_sharding(self, module: ModuleType) -> None:
        self._events.on_start(module.FSDPParam.to_unsharded, self._gathering)

    def _gathering(self, frame: FrameType) -> None:
        weight = first_argument(frame)
        with torch._C.DisableTorchFunction():
            if store := weight.sharded_param._backward_hooks:
                self._gathered[id(store)] = id(weight._unsharded_param)


def _stores_of(leaf: Any) -> list[Hashable]:
    return [id(leaf._backward_hooks), id(leaf._post_accumulate_grad_hooks)]


def _is_lost(view: _View, graph: Graph) -> bool:
    if not graph.changes_view_of(view.base):
        return False
    # The change may be that of another part of the base.
    tensor = view.tensor()
    node = None if tensor is None else node_of(tensor)
    return view.is_whole or (node is not None and graph.has(name_of(node)))


def _in_words(tensor: Any) -> str:
    if node_of(tensor) is not None:
        return f"a result of {tensor.grad_fn.name()}"
    if tensor.is_nested:
        return "a nested tensor"
    return f"a tensor of shape {tuple(tensor.shape)}"
