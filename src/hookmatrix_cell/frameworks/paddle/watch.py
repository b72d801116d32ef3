"""Where Paddle keeps its hooks, and how it calls them."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any

import paddle

from hookmatrix_cell.frameworks.paddle.spec import SPEC
from hookmatrix_cell.frameworks.paddle.watch_compiled import CompiledCode
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.watch.frames import first_argument, stack
from hookmatrix_cell.watch.framework import Framework
from hookmatrix_cell.watch.registration import Registration
from hookmatrix_cell.watch.stores import Stores, found_by
from hookmatrix_cell.watch.tensor_hooks import ANY_TENSOR, TensorHooks

_STORES = {
    Hook.FORWARD_PRE: "_forward_pre_hooks",
    Hook.FORWARD: "_forward_post_hooks",
    Hook.STATE_DICT_POST: "_state_dict_hooks",
}
_FOLDER = paddle.__path__[0] + os.sep
_LAYERS = _FOLDER + "nn/layer/layers.py"
_BACKWARD_PASSES = {
    (_FOLDER + "base/dygraph/tensor_patch_methods.py", "backward"),
    (_FOLDER + "autograd/backward_mode.py", "backward"),
    (_FOLDER + "base/dygraph/base.py", "grad"),
}


class Watch(Framework):
    module_class = paddle.nn.Layer
    call_names = frozenset({"_dygraph_call_func"})

    def start(self) -> None:
        self._compiled_code = CompiledCode(self.watcher, self.events)
        self._stores = Stores(self.watcher, _STORES)
        self._tensor_hooks = TensorHooks(self.watcher)
        self._calls_before_grad: dict[int, int] = {}
        self.watcher.not_seen("Hooks that Paddle's private functions register, such as _register_backward_hook.")

        layer = paddle.nn.Layer
        for kind in _STORES:
            register = getattr(layer, SPEC.hook_names.get(kind, kind.value))
            self.events.on_return(register, functools.partial(self._registered, kind))
        self.events.on_return(paddle.nn.layer.layers.HookRemoveHelper.remove, self._removed)
        self.events.on_return(layer.__setstate__, lambda frame, _: self._stores.copied(frame, first_argument(frame)))

        handle = paddle.base.dygraph.tensor_patch_methods.TensorHookRemoveHelper
        self.events.on_return(inspect.unwrap(paddle.Tensor.register_hook), self._registered_on_tensor)
        self.events.on_return(handle.remove, lambda frame, _: self._tensor_hooks.removed(first_argument(frame)))
        self.events.on_start(inspect.unwrap(paddle.grad), self._grad_starts)
        self.events.on_return(inspect.unwrap(paddle.grad), self._grad_returned)

    def children(self, module: Any) -> Mapping[str, Any]:
        children: Mapping[str, Any] = vars(module).get("_sub_layers", {})
        return children

    def parameters(self, module: Any) -> Mapping[str, Any]:
        parameters: Mapping[str, Any] = vars(module).get("_parameters", {})
        return parameters

    def find(self, frame: FrameType) -> Iterable[Hashable]:
        caller = frame.f_back
        if caller is None:
            return []
        if _is_backward_pass(caller.f_code):
            return [ANY_TENSOR]
        if caller.f_code.co_filename != _LAYERS:
            return []
        variables = caller.f_locals
        if "state_dict_hook" in variables:
            return [found_by(variables["self"], Hook.STATE_DICT_POST)]
        return [found_by(variables.get("self"), Hook.FORWARD, variables.get("hook_id"))]

    def select(self, hooks: Sequence[Registration], frame: FrameType) -> Sequence[Registration]:
        if hooks[0].kind is Hook.TENSOR:
            return self._tensor_hooks.select(hooks)
        return hooks

    def is_call(self, code: CodeType) -> bool:
        # A method that reads the hooks, such as a __call__ of the program's own, is taken to run them.
        return not {"_forward_pre_hooks", "_forward_post_hooks"}.isdisjoint(code.co_names)

    def is_recomputing(self, frame: FrameType) -> bool:
        return any(_is_backward_pass(caller.f_code) for caller in stack(frame))

    def is_tracing(self, frame: FrameType) -> bool:
        return self._compiled_code.is_tracing(frame)

    def _registered(self, kind: Hook, frame: FrameType, handle: Any) -> None:
        self._stores.registered(frame, first_argument(frame), kind, handle._hook_id)

    def _removed(self, frame: FrameType, result: None) -> None:
        handle = first_argument(frame)
        self._stores.removed(handle._hooks_ref(), handle._hook_id)

    def _registered_on_tensor(self, frame: FrameType, handle: object) -> None:
        tensor = first_argument(frame)
        self._tensor_hooks.registered(frame, tensor, frame.f_locals["hook"], handle, is_lasting=tensor.is_leaf)

    def _grad_starts(self, frame: FrameType) -> None:
        self._calls_before_grad = {id(hook): hook.calls for hook in self.watcher.hooks if hook.kind is Hook.TENSOR}

    def _grad_returned(self, frame: FrameType, gradients: list[Any]) -> None:
        if not paddle.in_dynamic_mode():
            return
        for tensor, gradient in zip(frame.f_locals["inputs"], gradients, strict=True):
            for hook in self.watcher.hooks.of(id(tensor), Hook.TENSOR):
                has_not_run = hook.row.all_calls_counted and self._calls_before_grad.get(id(hook)) == hook.calls
                if gradient is not None and has_not_run:
                    message = "A gradient arrived, and the hook did not run."
                    self.watcher.bypassed(hook, frame, message, "grad-skips-leaf-hooks")


def _is_backward_pass(code: CodeType) -> bool:
    return (code.co_filename, code.co_name) in _BACKWARD_PASSES
