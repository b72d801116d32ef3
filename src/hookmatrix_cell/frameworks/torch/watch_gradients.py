"""Finds gradient hooks that did not run although a gradient arrived.

If a hook has not run by the end of a backward pass, the graph of that pass is searched for its place.
"""

from __future__ import annotations

import sys
from types import FrameType

import torch

from hookmatrix_cell.frameworks.torch.watch_backward_hooks import BackwardHooks
from hookmatrix_cell.frameworks.torch.watch_graph import Graph, is_on_a_seen_thread
from hookmatrix_cell.frameworks.torch.watch_tensor_hooks import TensorHooks
from hookmatrix_cell.watch.events import Events
from hookmatrix_cell.watch.frames import stack
from hookmatrix_cell.watch.registration import now
from hookmatrix_cell.watch.watcher import Watcher

_COMPILED_AUTOGRAD = "Gradient hooks cannot be seen in a backward pass that is compiled."


class Gradients:
    def __init__(self, watcher: Watcher, events: Events) -> None:
        self.on_tensors = TensorHooks(watcher, events)
        self.on_modules = BackwardHooks(watcher, events)
        self._watcher = watcher
        self._events = events
        self._passes: dict[int, int] = {}
        """When the pass in each frame began."""
        events.on_start(torch.autograd.graph._engine_run_backward, self._pass_begins)
        events.on_return(torch.autograd.graph._engine_run_backward, self._pass_ends)

    def _pass_begins(self, frame: FrameType) -> None:
        self._passes[id(frame)] = now()
        self._events.on_exit(frame, lambda frame, raised: self._passes.pop(id(frame), None))

    def _pass_ends(self, frame: FrameType, result: object) -> None:
        began = self._passes.get(id(frame))
        if began is None:
            return
        if getattr(sys.modules.get("torch._dynamo.compiled_autograd"), "compiled_autograd_enabled", False):
            for hook in self._watcher.hooks:
                if hook.is_backward:
                    self._watcher.not_seen(_COMPILED_AUTOGRAD)
                    self._watcher.not_counted(hook)
            return

        tensor_hooks = self.on_tensors.idle_since(began)
        module_hooks = self.on_modules.idle_since(began)
        # Under Dynamo a hook may be compiled as a part of its caller.
        if not (tensor_hooks or module_hooks) or any("/_dynamo/" in each.f_code.co_filename for each in stack(frame)):
            return
        variables = frame.f_locals
        # The engine takes the gradients, keep_graph, create_graph and the inputs.
        inputs = variables["kwargs"].get("inputs") or (*variables["args"], (), (), (), ())[3] or ()
        with torch._C.DisableTorchFunction():
            graph = Graph(variables["t_outputs"], inputs)
            if all(is_on_a_seen_thread(leaf, self._watcher, self._events) for leaf in graph.leaves):
                self.on_tensors.judge(tensor_hooks, graph, frame)
                self.on_modules.judge(module_hooks, graph, frame)
