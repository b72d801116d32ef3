"""Finds gradient hooks that did not run although a gradient arrived.

If a hook has not run by the end of a backward pass, the graph of that pass is searched for its place. No reference to a
parameter is kept, not even a weak one, because `swap_tensors` would refuse that.
"""

from __future__ import annotations

import sys
import weakref
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch

from hookmatrix_cell.frameworks.torch.watch_graph import Graph, NodeName, is_leaf, name_of, node_of, tensors_in
from hookmatrix_cell.protocol.hook_kinds import Event, Hook, Target
from hookmatrix_cell.protocol.watch_log import Place
from hookmatrix_cell.watch.events import Events
from hookmatrix_cell.watch.frames import first_argument, stack
from hookmatrix_cell.watch.registration import Registration, now
from hookmatrix_cell.watch.registry import GLOBAL
from hookmatrix_cell.watch.watcher import Watcher

_MODULE_KINDS = [
    kind for kind in Hook if kind.event is Event.BACKWARD and kind.target in (Target.MODULE, Target.GLOBAL)
]
_MESSAGE = "A gradient arrived, and the hook did not run."
_DIRECT_MESSAGE = "forward() was called directly. A gradient arrived, and the hook did not run."
_UNSEEN_THREADS = "A card runs the backward pass on threads that cannot be seen before Python 3.12."
_COMPILED_AUTOGRAD = "Gradient hooks cannot be seen in a backward pass that is compiled."
_MOST_NODES = 256
_MOST_OUTPUTS = 16384


@dataclass
class _Output:
    """The latest results of one module, for one backward hook."""

    module: weakref.ref[Any]
    nodes: deque[NodeName] = field(default_factory=lambda: deque(maxlen=_MOST_NODES))
    cause: str | None = None
    last_run: int = 0


@dataclass(frozen=True)
class _View:
    """A hook on a view is lost if the view is changed in place."""

    base: NodeName
    is_whole: bool
    tensor: weakref.ref[Any]


class Gradients:
    def __init__(self, watcher: Watcher, events: Events) -> None:
        self._watcher = watcher
        self._events = events
        self._outputs: dict[tuple[Registration, int, Place | None], _Output] = {}
        """By the hook, the module's id and the place of a direct call of forward."""
        self._calls: dict[int, tuple[int, weakref.ref[Any], list[Registration], Place | None]] = {}
        self._passes: dict[int, int] = {}
        self._has_swapped = False
        self._is_listening = False

    def describe(self, tensor: Any, store: Any) -> dict[str, Any]:
        """The arguments with which a tensor's hook is registered."""
        with torch._C.DisableTorchFunction():
            node = node_of(tensor)
            details = {"owner": id(store), "is_counted": self._is_seen(tensor), "target": _in_words(tensor)}
            if node is None:
                return details | {"found_by": id(store)}
            # After a change in place, new hooks join the old ones, at the old node.
            earlier = self._watcher.hooks.of(id(store))
            details |= {"found_by": earlier[0].found_by if earlier else name_of(node), "is_lasting": False}
            base = tensor._base
            if base is not None and node_of(base) is not None:
                details["detail"] = _View(name_of(node_of(base)), base.numel() == tensor.numel(), weakref.ref(tensor))
            return details

    def registered(self, hook: Registration) -> None:
        if hook.kind in _MODULE_KINDS:
            self._events.on_start(torch.nn.Module._call_impl, self._module_called)
        if not self._is_listening:
            self._is_listening = True
            self._events.on_start(torch.autograd.graph._engine_run_backward, self._pass_begins)
            self._events.on_return(torch.autograd.graph._engine_run_backward, self._pass_ends)
            self._events.on_start(torch.utils.swap_tensors, self._swapped)

    def find(self) -> list[Hashable]:
        """The tensors whose hooks the engine may be calling."""
        node = torch._C._current_autograd_node()
        if node is None:
            return []
        if not is_leaf(node):
            return [name_of(node)]
        with torch._C.DisableTorchFunction():
            return _stores_of(node.variable)

    def started(self, hooks: Sequence[Registration], values: Sequence[object]) -> None:
        """One of these backward hooks is called, with its module among the values."""
        for hook in hooks:
            for value in values:
                if output := self._outputs.get((hook, id(value), None)):
                    output.last_run = now()

    def called_directly(self, hook: Registration, module: Any, frame: FrameType) -> None:
        if id(frame) not in self._calls:
            self._follow(frame, module, [], self._watcher.places.of(frame.f_back or frame))
        self._calls[id(frame)][2].append(hook)

    def _module_called(self, frame: FrameType) -> None:
        module = first_argument(frame)
        hooks = self._watcher.hooks_on(module, *_MODULE_KINDS) + self._watcher.hooks.of(GLOBAL, *_MODULE_KINDS)
        if hooks and torch.is_grad_enabled():
            self._follow(frame, module, hooks, None)

    def _follow(self, frame: FrameType, module: Any, hooks: list[Registration], direct_call: Place | None) -> None:
        self._calls[id(frame)] = (torch.autograd._get_sequence_nr(), weakref.ref(module), hooks, direct_call)
        self._events.on_return(frame.f_code, self._module_returned)
        self._events.on_exit(frame, lambda frame, raised: self._calls.pop(id(frame), None))

    def _module_returned(self, frame: FrameType, result: object) -> None:
        if id(frame) not in self._calls:
            return
        first_number, module, hooks, direct_call = self._calls[id(frame)]
        nodes = []
        cause = None
        with torch._C.DisableTorchFunction():
            for tensor, depth in tensors_in(result):
                node = node_of(tensor)
                # A value that the module only hands on can get a gradient in other ways.
                if node is None or node._sequence_nr() < first_number:
                    continue
                if not self._is_seen(tensor):
                    for hook in hooks:
                        self._watcher.not_counted(hook)
                nodes.append(name_of(node))
                if depth > 0:
                    cause = "backward-hook-misses-nested-outputs"
        if "_orig_mod" in vars(module()).get("_modules", ()):
            cause = "compile-wrapper-drops-a-backward-hook"
        for hook in hooks if nodes else ():
            output = self._outputs.setdefault((hook, id(module()), direct_call), _Output(module))
            output.module = module
            output.nodes.extend(nodes)
            output.cause = None if direct_call else cause
        while len(self._outputs) > _MOST_OUTPUTS:
            self._outputs.pop(next(iter(self._outputs)), None)

    def _swapped(self, frame: FrameType) -> None:
        self._has_swapped = True

    def _pass_begins(self, frame: FrameType) -> None:
        self._passes[id(frame)] = now()
        self._events.on_exit(frame, lambda frame, raised: self._passes.pop(id(frame), None))

    def _pass_ends(self, frame: FrameType, result: object) -> None:
        began = self._passes.get(id(frame))
        hooks = [hook for hook in self._watcher.hooks if hook.kind.event is Event.BACKWARD]
        if began is None or not hooks:
            return
        if getattr(sys.modules.get("torch._dynamo.compiled_autograd"), "compiled_autograd_enabled", False):
            self._watcher.not_seen(_COMPILED_AUTOGRAD)
            for hook in hooks:
                self._watcher.not_counted(hook)
            return

        idle = [hook for hook in hooks if hook.kind.target is Target.TENSOR and self._was_idle(hook, began)]
        outputs = self._idle_outputs(began)
        # Under Dynamo a hook may be compiled as a part of its caller.
        if not (idle or outputs) or any("_dynamo" in caller.f_code.co_filename for caller in stack(frame)):
            return
        variables = frame.f_locals
        # The engine takes the gradients, keep_graph, create_graph and the inputs.
        inputs = variables["kwargs"].get("inputs") or (*variables["args"], (), (), (), ())[3] or ()
        with torch._C.DisableTorchFunction():
            graph = Graph(variables["t_outputs"], inputs)
            if all(map(self._is_seen, graph.leaves)):
                self._judge_tensors(idle, graph, frame, accumulates=not inputs)
                self._judge_modules(outputs, graph, frame, is_whole=not inputs)

    def _was_idle(self, hook: Registration, began: int) -> bool:
        is_checked = hook.detail is not None or hook.found_by == hook.owner
        return is_checked and hook.is_counted and max(hook.last_run, hook.created) < began and hook.is_live()

    def _idle_outputs(self, began: int) -> list[tuple[Registration, Place | None, _Output]]:
        idle = []
        for key, output in list(self._outputs.items()):
            hook, _, direct_call = key
            if not hook.is_live() or output.module() is None:
                self._outputs.pop(key, None)
            elif direct_call or (output.last_run < began and hook.is_counted and hook.row.all_calls_counted):
                idle.append((hook, direct_call, output))
        return idle

    def _judge_tensors(self, idle: list[Registration], graph: Graph, frame: FrameType, *, accumulates: bool) -> None:
        leaves = {store: leaf for leaf in graph.leaves if leaf.requires_grad for store in _stores_of(leaf)}
        for hook in idle:
            if hook.detail is not None:
                if not hook.calls and _has_lost_view(hook.detail, graph):
                    self._watcher.bypassed(hook, frame, _MESSAGE, "changed-view-loses-its-hook")
            elif hook.owner in leaves:
                # That kind is not called for a gradient of None.
                is_due = hook.kind is Hook.TENSOR or (
                    accumulates and not hook.calls and leaves[hook.owner].grad is not None
                )
                if is_due:
                    cause = "swapping-silences-parameter-hooks" if self._has_swapped else None
                    self._watcher.bypassed(hook, frame, _MESSAGE, cause)

    def _judge_modules(
        self, idle: list[tuple[Registration, Place | None, _Output]], graph: Graph, frame: FrameType, *, is_whole: bool
    ) -> None:
        for hook, direct_call, output in idle:
            # A pass that ends inside the module rightly leaves out a hook that waits for the inputs' gradients.
            if not (is_whole or direct_call or output.cause) or not any(map(graph.has, list(output.nodes))):
                continue
            message = _DIRECT_MESSAGE if direct_call else _MESSAGE
            self._watcher.bypassed(hook, frame, message, output.cause, at=direct_call, module=output.module())

    def _is_seen(self, tensor: Any) -> bool:
        if self._events.sees_native_threads or tensor.device.type in ("cpu", "meta"):
            return True
        self._watcher.not_seen(_UNSEEN_THREADS)
        return False


def _stores_of(leaf: Any) -> list[Hashable]:
    return [id(leaf._backward_hooks), id(leaf._post_accumulate_grad_hooks)]


def _has_lost_view(view: _View, graph: Graph) -> bool:
    if not graph.changes_view_of(view.base):
        return False
    tensor = view.tensor()
    node = None if tensor is None else node_of(tensor)
    return view.is_whole or (node is not None and graph.has(name_of(node)))


def _in_words(tensor: Any) -> str:
    if node_of(tensor) is not None:
        return f"a result of {tensor.grad_fn.name()}"
    if tensor.is_nested:
        return "a nested tensor"
    return f"a tensor of shape {tuple(tensor.shape)}"
