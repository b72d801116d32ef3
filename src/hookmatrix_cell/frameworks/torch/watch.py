"""Where torch keeps its hooks, and how it calls them."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import CodeType, FrameType, ModuleType
from typing import Any

import torch

from hookmatrix_cell.frameworks.torch.watch_compiled import CompiledCode
from hookmatrix_cell.frameworks.torch.watch_gradients import Gradients
from hookmatrix_cell.frameworks.torch.watch_graph import is_in_backward_pass
from hookmatrix_cell.protocol.hook_kinds import Event, Hook, Target
from hookmatrix_cell.protocol.watch_log import Row, Seen
from hookmatrix_cell.watch.frames import arguments, first_argument, function_of, stack
from hookmatrix_cell.watch.framework import Framework
from hookmatrix_cell.watch.registration import Registration

_MODULES = torch.nn.modules.module
_MODULE_STORES = {
    "_forward_pre_hooks": Hook.FORWARD_PRE,
    "_forward_hooks": Hook.FORWARD,
    "_backward_pre_hooks": Hook.BACKWARD_PRE,
    "_backward_hooks": Hook.BACKWARD,
    "_state_dict_pre_hooks": Hook.STATE_DICT_PRE,
    "_state_dict_hooks": Hook.STATE_DICT_POST,
    "_load_state_dict_pre_hooks": Hook.LOAD_PRE,
    "_load_state_dict_post_hooks": Hook.LOAD_POST,
}
_REGISTRATIONS = {
    **{kind.value: kind for kind in Hook},
    "register_full_backward_pre_hook": Hook.BACKWARD_PRE,
    "register_module_backward_hook": Hook.GLOBAL_BACKWARD,
    "_register_state_dict_hook": Hook.STATE_DICT_POST,
    "_register_load_state_dict_pre_hook": Hook.LOAD_PRE,
}
_KINDS_BY_CALLER = {
    "state_dict": (Hook.STATE_DICT_PRE, Hook.STATE_DICT_POST),
    "__call__": (Hook.LOAD_PRE,),
    "_load_from_state_dict": (Hook.LOAD_PRE,),
    "load": (Hook.LOAD_POST,),
    "wrapper": (Hook.STEP_PRE, Hook.STEP_POST, Hook.GLOBAL_STEP_PRE, Hook.GLOBAL_STEP_POST),
    "register_buffer": (Hook.GLOBAL_BUFFER,),
    "register_parameter": (Hook.GLOBAL_PARAMETER,),
    "add_module": (Hook.GLOBAL_CHILD,),
    "__setattr__": (Hook.GLOBAL_CHILD,),
}
_MOST_ROWS = 4096
_FOLDER = torch.__file__.removesuffix("__init__.py")
_CALLERS_OF_HOOKS = tuple(_FOLDER + name for name in ("nn/modules/module.py", "utils/hooks.py", "optim/optimizer.py"))
_TRACERS = tuple(
    _FOLDER + name
    for name in ("fx/_symbolic_trace.py", "export/_trace.py", "jit/_trace.py", "onnx/", "_dynamo/convert_frame.py")
)


class Watch(Framework):
    module_class = torch.nn.Module
    call_names = frozenset({"_call_impl"})

    def start(self) -> None:
        self._compiled_code = CompiledCode(self.watcher, self.events)
        self._gradients = Gradients(self.watcher, self.events)
        self._rows: dict[int, tuple[Row, CodeType | None]] = {}
        """The row and the code of the latest module hooks, by the number that their copies keep."""
        self._listen(torch.nn.Module, torch.Tensor, _MODULES)
        self.events.on_import("torch.optim.optimizer", lambda module: self._listen(module, module.Optimizer))
        self.events.on_return(torch.utils.hooks.RemovableHandle.remove, self._removed)
        self.events.on_return(torch.nn.Module.__setstate__, self._copied)

    def children(self, module: Any) -> Mapping[str, Any]:
        children: Mapping[str, Any] = vars(module).get("_modules", {})
        if "_orig_mod" in children:
            return {}  # the wrapper of torch.compile is no part of a name
        return children

    def parameters(self, module: Any) -> Mapping[str, Any]:
        parameters: Mapping[str, Any] = vars(module).get("_parameters", {})
        return parameters

    def find(self, frame: FrameType) -> Iterable[Hashable]:
        caller = frame.f_back
        if caller and "_global_forward_hooks" in caller.f_code.co_names:
            # The loop over the forward hooks shows exactly which one it is at.
            variables = caller.f_locals
            own = vars(variables["self"]) if "self" in variables else {}
            number = variables.get("hook_id")
            return (
                (id(own.get("_forward_hooks")), number),
                (id(own.get("_forward_pre_hooks")), number),
                (id(_MODULES._global_forward_hooks), number),
                (id(_MODULES._global_forward_pre_hooks), number),
            )
        if caller and caller.f_code.co_filename in _CALLERS_OF_HOOKS:
            return super().find(frame)
        return self._gradients.on_tensors.find()

    def select(self, hooks: Sequence[Registration], frame: FrameType) -> Sequence[Registration]:
        """One function may be registered as several kinds of hook. Its caller tells which one is meant."""
        if hooks[0].is_forward or hooks[0].kind.target is Target.TENSOR:
            return hooks  # they were found exactly
        backward = [hook for hook in hooks if hook.is_backward]
        if backward and is_in_backward_pass():
            self._gradients.on_modules.started(backward, arguments(frame))
            return backward
        kinds = _KINDS_BY_CALLER.get(frame.f_back.f_code.co_name if frame.f_back else "", ())
        return [hook for hook in hooks if hook.kind in kinds]

    def is_call(self, code: CodeType) -> bool:
        # A method that reads the hooks, such as a __call__ of the program's own, is taken to run them.
        return "_call_impl" in code.co_name or not {"_forward_hooks", "_forward_pre_hooks"}.isdisjoint(code.co_names)

    def is_recomputing(self, frame: FrameType) -> bool:
        return is_in_backward_pass()

    def is_tracing(self, frame: FrameType) -> bool:
        return any(caller.f_code.co_filename.startswith(_TRACERS) for caller in stack(frame))

    def is_bypassed_by_forward(self, hook: Registration, module: Any, frame: FrameType) -> bool:
        if not hook.is_forward:
            self._gradients.on_modules.called_directly(hook, module, frame)
        return hook.is_forward

    def cause(self, kind: Seen, hook: Registration, frame: FrameType) -> str | None:
        file = frame.f_code.co_filename.removeprefix(_FOLDER)
        if kind is Seen.UNPAIRED and is_in_backward_pass():
            return "recomputation-stops-early"
        if kind is Seen.USED_WITHOUT_CALL and file == "nn/modules/activation.py":
            return "attention-never-calls-out-proj"
        if kind is Seen.USED_WITHOUT_CALL and file == "nn/modules/transformer.py" and hook.module is None:
            return "fast-path-skips-global-hooks"
        return None

    def _listen(self, *owners: type | ModuleType) -> None:
        for owner in owners:
            for name, kind in _REGISTRATIONS.items():
                is_optimizers_own = "optim" in owner.__name__.lower() and kind.event is not Event.STEP
                if name in vars(owner) and not is_optimizers_own:
                    self.events.on_return(vars(owner)[name], functools.partial(self._registered, kind))

    def _registered(self, kind: Hook, frame: FrameType, handle: Any) -> None:
        if type(handle) is not torch.utils.hooks.RemovableHandle:
            return
        store = handle.hooks_dict_ref()
        # One registration may pass through two of these functions.
        known = self.watcher.hooks.with_key((id(store), handle.id))
        if store is None or handle.id not in store or (known and known.is_live()):
            return
        target = first_argument(frame)
        if kind.target is Target.TENSOR:
            self._register(frame, kind, store, handle.id, **self._gradients.on_tensors.describe(target, store))
        elif kind.target is Target.MODULE:
            self._register(frame, kind, store, handle.id, module=target)
        elif kind.target is Target.OPTIMIZER:
            details = {"target": type(target).__name__, "owner": id(store), "found_by": id(target)}
            self._register(frame, kind, store, handle.id, **details)
        elif kind.event is Event.STEP:
            self._register(frame, kind, store, handle.id, target="every optimiser")
        else:
            self._register(frame, kind, store, handle.id)

    def _register(self, frame: FrameType, kind: Hook, store: Any, number: int, **details: Any) -> None:
        key = (id(store), number)
        if kind.event is Event.FORWARD:
            details["found_by"] = key
        function = _unwrapped(store[number])
        if type(function) is _MODULES._WrappedHook:
            details["found_by"] = id(function)
        reference = weakref.ref(store)
        hook = self.watcher.register(
            frame, kind, function, key=key, is_on=lambda module: number in (reference() or ()), **details
        )
        if hook is None:
            return
        if kind.target is Target.TENSOR:
            self._gradients.on_tensors.registered(hook, number)
        elif kind.event is Event.BACKWARD:
            self._gradients.on_modules.registered(hook)
        if hook.module:
            self._rows[number] = (hook.row, hook.code)
            if len(self._rows) > _MOST_ROWS:
                self._rows.pop(next(iter(self._rows)), None)

    def _removed(self, frame: FrameType, result: None) -> None:
        handle = first_argument(frame)
        self.watcher.removed((id(handle.hooks_dict_ref()), handle.id))
        self._gradients.on_tensors.removed(handle.id)
        self._rows.pop(handle.id, None)

    def _copied(self, frame: FrameType, result: None) -> None:
        """A copy of a module, or one that is loaded from a pickle, has hooks that nobody registered."""
        module = first_argument(frame)
        for name, kind in _MODULE_STORES.items():
            store = vars(module).get(name) or {}
            for number in list(store):
                known = self.watcher.hooks.with_key((id(store), number))
                if known and known.is_live():
                    continue  # a shallow copy
                row, code = self._rows.get(number, (None, None))
                function = function_of(_unwrapped(store[number]))
                if code is not (function and function.__code__):
                    row = None  # from another process
                self._register(frame, kind, store, number, module=module, row=row, is_copy=True)


def _unwrapped(function: Any) -> Any:
    """The program's hook, if torch's wrapper gives it the module. Otherwise only the wrapper tells whose hook it is."""
    if type(function) is _MODULES._WrappedHook and function.with_module:
        return function.hook
    return function
