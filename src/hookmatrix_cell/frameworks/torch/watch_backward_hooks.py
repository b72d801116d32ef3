"""Backward hooks of modules. One must run in each backward pass that reaches a result of its module."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch

from hookmatrix_cell.frameworks.torch.watch_graph import (
    GRADIENT_ARRIVED,
    Graph,
    NodeName,
    is_on_a_seen_thread,
    name_of,
    node_of,
    tensors_in,
)
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.watch_log import Place
from hookmatrix_cell.watch.events import Events
from hookmatrix_cell.watch.frames import first_argument
from hookmatrix_cell.watch.registration import Registration, now
from hookmatrix_cell.watch.registry import GLOBAL
from hookmatrix_cell.watch.watcher import Watcher

_KINDS = (Hook.BACKWARD_PRE, Hook.BACKWARD, Hook.PLAIN_BACKWARD, Hook.GLOBAL_BACKWARD_PRE, Hook.GLOBAL_BACKWARD)
_MOST_NODES = 256
_MOST_RESULTS = 16384


@dataclass(frozen=True)
class _Call:
    module: weakref.ref[Any]
    first_number: int
    """That of the first node that the call makes."""
    hooks: list[Registration]
    direct_at: Place | None
    """The line that called forward, if it was called directly."""


@dataclass
class _Results:
    """The latest results of one module, for one hook."""

    hook: Registration
    module: weakref.ref[Any]
    direct_at: Place | None = None
    nodes: deque[tuple[NodeName, str | None]] = field(default_factory=lambda: deque(maxlen=_MOST_NODES))
    """Each with the known cause, if the hook cannot run for it."""
    last_run: int = 0
    registered_at: int | None = None
    """Until the module is called or a pass has ended: the number of the first node made after the registration."""


class BackwardHooks:
    def __init__(self, watcher: Watcher, events: Events) -> None:
        self._watcher = watcher
        self._events = events
        self._calls: dict[int, _Call] = {}
        self._results: dict[tuple[Registration, int, Place | None], _Results] = {}
        # A call of a module begins with these, if there is any backward hook for it.
        events.on_start(torch.nn.Module._get_backward_hooks, self._module_called)
        events.on_start(torch.nn.Module._get_backward_pre_hooks, self._module_called)

    def registered(self, hook: Registration) -> None:
        if hook.module:
            self._results_of(hook, hook.module, None).registered_at = torch.autograd._get_sequence_nr()

    def started(self, hooks: Sequence[Registration], values: Sequence[object]) -> None:
        """One of these hooks is called, with its module among the values."""
        for hook in hooks:
            for value in values:
                if results := self._results.get((hook, id(value), None)):
                    results.last_run = now()

    def called_directly(self, hook: Registration, module: Any, frame: FrameType) -> None:
        # Compiled code may call the forward methods of several modules, and its result is none of theirs.
        if first_argument(frame) is not module:
            return
        if id(frame) not in self._calls:
            self._follow(frame, module, [], self._watcher.places.of(frame.f_back or frame))
        self._calls[id(frame)].hooks.append(hook)

    def idle_since(self, began: int) -> list[_Results]:
        idle = []
        for key, results in list(self._results.items()):
            hook = results.hook
            is_expected = bool(results.nodes) or results.registered_at is not None
            may_have_run = not hook.row.all_calls_counted or max(results.last_run, hook.created) > began
            if not hook.is_live() or results.module() is None:
                self._results.pop(key, None)
            elif results.direct_at or (is_expected and not may_have_run):
                idle.append(results)
        return idle

    def judge(self, idle: list[_Results], graph: Graph, frame: FrameType) -> None:
        for results in idle:
            hook, module = results.hook, results.module()
            causes = [cause for node, cause in list(results.nodes) if graph.has(node)]
            if causes and results.direct_at:
                message = f"forward() was called directly. {GRADIENT_ARRIVED}"
                self._watcher.bypassed(hook, frame, message, at=results.direct_at, module=module)
            # A pass that ends inside the module rightly leaves out a hook that waits for the inputs' gradients.
            elif causes and (graph.is_whole or all(causes)):
                self._watcher.bypassed(hook, frame, GRADIENT_ARRIVED, causes[0] if all(causes) else None, module=module)
            elif module is not None and _was_used_before(module, results.registered_at, graph):
                message = f"{GRADIENT_ARRIVED} It was registered after the forward pass."
                self._watcher.bypassed(hook, frame, message, module=module)
            results.registered_at = None

    def _module_called(self, frame: FrameType) -> None:
        call = frame.f_back
        if not torch.is_grad_enabled() or call is None or id(call) in self._calls:
            return
        module = first_argument(frame)
        hooks = self._watcher.hooks_on(module, *_KINDS) + self._watcher.hooks.of(GLOBAL, *_KINDS)
        if hooks and "_backward_hooks" in call.f_code.co_names:
            self._follow(call, module, hooks, None)

    def _follow(self, frame: FrameType, module: Any, hooks: list[Registration], direct_at: Place | None) -> None:
        self._calls[id(frame)] = _Call(weakref.ref(module), torch.autograd._get_sequence_nr(), hooks, direct_at)
        self._events.on_return(frame.f_code, self._module_returned)
        self._events.on_exit(frame, lambda frame, raised: self._calls.pop(id(frame), None))

    def _module_returned(self, frame: FrameType, result: object) -> None:
        call = self._calls.get(id(frame))
        if call is None:
            return
        nodes = []
        with torch._C.DisableTorchFunction():
            for tensor, depth in tensors_in(result):
                node = node_of(tensor)
                # A value that the module only hands on can get a gradient in other ways.
                if node is None or node._sequence_nr() < call.first_number:
                    continue
                nodes.append((name_of(node), _cause(call.module(), depth)))
                if not is_on_a_seen_thread(tensor, self._watcher, self._events):
                    for hook in call.hooks:
                        self._watcher.not_counted(hook)
        for hook in call.hooks:
            results = self._results_of(hook, call.module, call.direct_at)
            results.nodes.extend(nodes)
            results.registered_at = None

    def _results_of(self, hook: Registration, module: weakref.ref[Any], direct_at: Place | None) -> _Results:
        key = (hook, id(module()), direct_at)
        results = self._results.get(key)
        if results is None or results.module() is not module():
            results = self._results[key] = _Results(hook, module, direct_at)
            if len(self._results) > _MOST_RESULTS:
                self._results.pop(next(iter(self._results)), None)
        return results


def _cause(module: Any, depth: int) -> str | None:
    if "_orig_mod" in vars(module).get("_modules", ()):
        return "compile-wrapper-drops-a-backward-hook"
    if depth > 0:
        return "backward-hook-misses-nested-outputs"
    return None


def _was_used_before(module: Any, number: int | None, graph: Graph) -> bool:
    """Whether the pass comes to a parameter in the module from a node that is older than this number."""
    if number is None:
        return False
    modules = [module]
    for each in modules:
        if any(graph.first_use(weight) < number for weight in vars(each).get("_parameters", {}).values()):
            return True
        children = vars(each).get("_modules", {}).values()
        modules += [child for child in children if child is not None and id(child) not in map(id, modules)]
    return False
