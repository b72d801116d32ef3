"""Where MindSpore keeps its hooks, and how it calls them."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any

import mindspore

from hookmatrix_cell.frameworks.mindspore.spec import SPEC
from hookmatrix_cell.frameworks.mindspore.watch_compiled import CompiledCode, records_gradients
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.watch_log import Seen
from hookmatrix_cell.watch.frames import arguments, first_argument, stack
from hookmatrix_cell.watch.framework import Framework
from hookmatrix_cell.watch.registration import Registration
from hookmatrix_cell.watch.stores import Stores, found_by
from hookmatrix_cell.watch.tensor_hooks import ANY_TENSOR, TensorHooks

_CELL = mindspore.nn.Cell
_HANDLES = mindspore.common.hook_handle
_STORES = {
    Hook.FORWARD_PRE: "_lazy_forward_pre_hook",
    Hook.FORWARD: "_lazy_forward_hook",
    Hook.BACKWARD_PRE: "_lazy_backward_pre_hook",
    Hook.BACKWARD: "_lazy_backward_hook",
    Hook.STATE_DICT_PRE: "_lazy_state_dict_pre_hooks",
    Hook.STATE_DICT_POST: "_lazy_state_dict_hooks",
    Hook.LOAD_PRE: "_lazy_load_state_dict_pre_hooks",
    Hook.LOAD_POST: "_lazy_load_state_dict_post_hooks",
}
_FOLDER = mindspore.__path__[0] + os.sep
_BACKWARD_PASSES = {"grad", "run_backward", "backward"}
_DISCARDED = "discarded"
"""The detail of a forward hook on a cell with a bprop, which MindSpore does not keep."""


class Watch(Framework):
    module_class = _CELL
    forward_name = "construct"
    call_names = frozenset({"_run_construct"})

    def start(self) -> None:
        self._compiled_code = CompiledCode(self.watcher, self.events)
        self._stores = Stores(self.watcher, _STORES)
        self._discarded: dict[int, Hashable] = {}
        """The key of each discarded hook, by the id of its handle."""
        self._tensor_hooks = TensorHooks(self.watcher)
        self.watcher.not_seen("MindSpore's InsertGradientOf, HookBackward and register_parameter_forward_hook.")

        for kind in _STORES:
            register = inspect.unwrap(getattr(_CELL, SPEC.hook_names.get(kind, kind.value)))
            self.events.on_return(register, functools.partial(self._registered, kind))
        self.events.on_return(mindspore.nn.cell.register_cell_buffer_registration_hook, self._registered_globally)
        self.events.on_return(inspect.unwrap(_HANDLES.HookHandle.remove), self._removed)
        self.events.on_return(_CELL.__setstate__, lambda frame, _: self._stores.copied(frame, first_argument(frame)))

        remove = inspect.unwrap(_HANDLES._TensorHookHandle.remove)
        self.events.on_return(mindspore.Tensor.register_hook, self._registered_on_tensor)
        self.events.on_return(remove, lambda frame, _: self._tensor_hooks.removed(first_argument(frame)))

    def children(self, module: Any) -> Mapping[str, Any]:
        children: Mapping[str, Any] = vars(module).get("_cells", {})
        return children

    def parameters(self, module: Any) -> Mapping[str, Any]:
        parameters: Mapping[str, Any] = vars(module).get("_params", {})
        return parameters

    def find(self, frame: FrameType) -> Iterable[Hashable]:
        caller = frame.f_back
        if caller is None or not caller.f_code.co_filename.startswith(_FOLDER):
            return []
        name = caller.f_code.co_name
        if name in _BACKWARD_PASSES:
            return [ANY_TENSOR]
        variables = caller.f_locals
        match name:
            case "_run_forward_pre_hook" | "_run_forward_hook" | "_run_construct":
                return [found_by(variables["self"], Hook.FORWARD, variables.get("hook_id"))]
            case "hook_backward_pre_grad":
                return [found_by(variables["self"].cell, Hook.BACKWARD_PRE)]
            case "hook_backward_grad":
                return [found_by(variables["self"].cell, Hook.BACKWARD)]
            case "state_dict":
                return [found_by(variables["self"], kind) for kind in (Hook.STATE_DICT_PRE, Hook.STATE_DICT_POST)]
            case "_load_from_state_dict":
                return [found_by(variables["self"], Hook.LOAD_PRE)]
            case "load" if "cell" in variables:
                return [found_by(variables["cell"], Hook.LOAD_POST)]
        return [name]

    def select(self, hooks: Sequence[Registration], frame: FrameType) -> Sequence[Registration]:
        if hooks[0].kind is Hook.TENSOR:
            return self._tensor_hooks.select(hooks)
        return hooks

    def is_call(self, code: CodeType) -> bool:
        # A method that reads the hooks, such as a __call__ of the program's own, is taken to run them.
        return not {"_forward_pre_hook", "_forward_hook"}.isdisjoint(code.co_names)

    def is_recomputing(self, frame: FrameType) -> bool:
        codes = (caller.f_code for caller in stack(frame))
        return any(code.co_name in ("bprop", "recompute_function") and _is_in(code, "recompute.py") for code in codes)

    def is_tracing(self, frame: FrameType) -> bool:
        return self._compiled_code.is_compiling

    def is_bypassed_by_forward(self, hook: Registration, module: Any, frame: FrameType) -> bool:
        return hook.is_forward or records_gradients()

    def cause(self, kind: Seen, hook: Registration, frame: FrameType) -> str | None:
        if kind is Seen.UNPAIRED and self.is_recomputing(frame):
            return "recomputation-stops-early"
        if kind is Seen.USED_WITHOUT_CALL and _is_in(frame.f_code, "nn/layer/transformer.py"):
            return "attention-never-calls-out-proj"
        return None

    def _registered(self, kind: Hook, frame: FrameType, handle: Any) -> None:
        cell, function = arguments(frame)
        if handle.hook_dict_ref is None:
            key = self._discarded[id(handle)] = object()
            self.watcher.register(frame, kind, function, key=key, module=cell, detail=_DISCARDED)
            self.events.on_start(_CELL.__call__, self._report_discarded_hooks)
            return
        self._stores.registered(frame, cell, kind, handle.handle_id)
        if kind in (Hook.BACKWARD_PRE, Hook.BACKWARD):
            self.events.on_return(_CELL._run_construct, self._check_output)

    def _registered_globally(self, frame: FrameType, handle: Any) -> None:
        key = (id(handle.hook_dict_ref()), handle.handle_id)
        self.watcher.register(frame, Hook.GLOBAL_BUFFER, first_argument(frame), key=key, found_by="register_buffer")

    def _removed(self, frame: FrameType, result: None) -> None:
        handle = first_argument(frame)
        if handle.hook_dict_ref is None:
            self.watcher.removed(self._discarded.pop(id(handle), None))
        else:
            self._stores.removed(handle.hook_dict_ref(), handle.handle_id)

    def _registered_on_tensor(self, frame: FrameType, handle: object) -> None:
        tensor, function = arguments(frame)
        is_lasting = mindspore.Parameter in type(tensor).__mro__
        self._tensor_hooks.registered(frame, tensor, function, handle, is_lasting=is_lasting)

    def _report_discarded_hooks(self, frame: FrameType) -> None:
        for hook in self.watcher.hooks_on(first_argument(frame), Hook.FORWARD):
            if hook.detail == _DISCARDED:
                message = "The cell was called, and the hook did not run: its registration had done nothing."
                self.watcher.bypassed(hook, frame, message, "bprop-disables-forward-hooks")

    def _check_output(self, frame: FrameType, output: object) -> None:
        """Backward hooks hang on the output, or on the members of an output tuple, and on nothing deeper."""
        members = output if isinstance(output, tuple) else (output,)
        if any(map(_is_tensor, members)) or not records_gradients() or not _holds_tensor(output):
            return
        for hook in self.watcher.hooks_on(first_argument(frame), Hook.BACKWARD_PRE, Hook.BACKWARD):
            message = "The cell was differentiated, and the hook cannot see the tensors inside its output."
            self.watcher.bypassed(hook, frame, message, "backward-hook-misses-nested-outputs")


def _is_in(code: CodeType, file: str) -> bool:
    return code.co_filename.startswith(_FOLDER) and code.co_filename.endswith(file)


def _is_tensor(value: object) -> bool:
    return mindspore._c_expression.TensorPy in type(value).__mro__


def _holds_tensor(value: Any, depth: int = 4) -> bool:
    """Whether a tensor that needs a gradient lies in these plain containers."""
    if _is_tensor(value):
        return bool(value._requires_grad)
    if isinstance(value, dict):
        value = list(dict.values(value))
    return depth > 0 and type(value) in (tuple, list) and any(_holds_tensor(item, depth - 1) for item in value)
