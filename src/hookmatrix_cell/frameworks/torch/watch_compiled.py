"""Hooks in code that torch.compile has made. They were traced into it, or they are missing from it.

Dynamo reuses compiled code for other modules of the same class. So a trace is kept as the paths by which its code
reaches each module, and each run follows those paths to the modules that it has got.
"""

from __future__ import annotations

import functools
import weakref
from dataclasses import dataclass
from types import CodeType, FrameType, ModuleType
from typing import Any

import torch

from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.watch.events import Events
from hookmatrix_cell.watch.frames import first_argument, stack
from hookmatrix_cell.watch.registry import GLOBAL
from hookmatrix_cell.watch.watcher import Watcher

_STORES = {
    Hook.FORWARD_PRE: "_forward_pre_hooks",
    Hook.FORWARD: "_forward_hooks",
    Hook.BACKWARD_PRE: "_backward_pre_hooks",
    Hook.BACKWARD: "_backward_hooks",
    Hook.PLAIN_BACKWARD: "_backward_hooks",
    Hook.GLOBAL_FORWARD_PRE: "_global_forward_pre_hooks",
    Hook.GLOBAL_FORWARD: "_global_forward_hooks",
    Hook.GLOBAL_BACKWARD_PRE: "_global_backward_pre_hooks",
    Hook.GLOBAL_BACKWARD: "_global_backward_hooks",
}
_Hooks = dict[Hook, int]
_MESSAGE = "Compiled code ran that was traced without the hook."
_CAUSE = "compiled-code-ignores-new-hooks"


@dataclass(frozen=True)
class _Use:
    """A module that was traced."""

    path: CodeType
    """An expression in L and G, the locals and the globals of the compiled frame."""
    hooks: _Hooks | None
    """How many hooks of each kind it had. None if its forward method was traced without a call of the module."""


class CompiledCode:
    def __init__(self, watcher: Watcher, events: Events) -> None:
        self._watcher = watcher
        self._events = events
        self._traces: dict[tuple[str, str, int], tuple[weakref.ref[CodeType], list[_Use]]] = {}
        self._module_variable: Any = None

        # Otherwise Dynamo would compile the watcher's callbacks.
        frames = torch._C._dynamo.eval_frame
        skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
        for code in events.entry_codes:
            frames.set_code_exec_strategy(code, skip)
        events.on_import("torch._dynamo", self._listen)

    def _listen(self, dynamo: ModuleType) -> None:
        self._module_variable = dynamo.variables.nn_module.UnspecializedNNModuleVariable
        self._events.on_start(dynamo.output_graph.OutputGraph.__init__, self._trace_begins)
        self._events.on_start(self._module_variable.call_function, self._call_traced)
        self._events.on_start(dynamo.symbolic_convert.InliningInstructionTranslator.__init__, self._function_traced)
        self._events.on_start(dynamo.types.GuardedCode.__init__, self._trace_ends)

    def _trace_begins(self, frame: FrameType) -> None:
        """After a graph break Dynamo begins again, and leaves out the call in which it happened."""
        code = frame.f_locals["f_code"]
        self._traces[_name(code)] = (weakref.ref(code), [])

    def _call_traced(self, frame: FrameType) -> None:
        variable = first_argument(frame)
        self._note(frame.f_locals["tx"], variable, _hooks_of(variable.value))

    def _function_traced(self, frame: FrameType) -> None:
        variables = frame.f_locals
        code, parent = variables["code"], variables["parent"]
        variable = self._first_module(code, variables["symbolic_locals"])
        if variable is None or self._is_inside_call(variable.value, parent, frame):
            return
        if code.co_name == "_call_impl":
            self._note(parent, variable, _hooks_of(variable.value))
        elif any(function.__code__ is code for function in self._watcher.direct_calls.forwards(variable.value)):
            self._note(parent, variable, None)

    def _first_module(self, code: CodeType, symbolic_locals: dict[str, Any]) -> Any:
        variable: Any = symbolic_locals.get(code.co_varnames[0]) if code.co_argcount else None
        if type(variable).__name__ == "LazyVariableTracker":
            variable = variable.unwrap()  # which does not realise it: that would add guards
        if issubclass(type(variable), self._module_variable):
            return variable
        return None

    def _is_inside_call(self, module: Any, translator: Any, frame: FrameType) -> bool:
        call_function = self._module_variable.call_function.__code__
        if any(caller.f_code is call_function and first_argument(caller).value is module for caller in stack(frame)):
            return True
        while translator is not None:
            if translator.f_code.co_name == "_call_impl":
                variable = self._first_module(translator.f_code, translator.symbolic_locals)
                if variable is None or variable.value is module:
                    return True
            translator = getattr(translator, "parent", None)
        return False

    def _note(self, translator: Any, variable: Any, hooks: _Hooks | None) -> None:
        trace = self._traces.get(_name(translator.output.root_tx.f_code))
        if trace is None or variable.source is None:
            return  # a module that the compiled code makes for itself
        path = variable.source.name
        trace[1].append(_Use(compile(path() if callable(path) else path, "<path>", "eval"), hooks))

    def _trace_ends(self, frame: FrameType) -> None:
        compiled = frame.f_locals["code"]
        if trace := self._traces.pop(_name(compiled), None):
            self._events.on_start(compiled, functools.partial(self._compiled_code_started, *trace))

    def _compiled_code_started(self, original: weakref.ref[CodeType], uses: list[_Use], frame: FrameType) -> None:
        if code := original():
            self._events.started(code, frame)
        if not uses or self._watcher.hooks.is_empty:
            return
        scope = {"L": frame.f_locals, "G": frame.f_globals}
        for use in uses:
            try:
                module = eval(use.path, scope)
            except (NameError, LookupError, AttributeError):
                self._watcher.not_seen("Some modules in compiled code could not be told apart, and were not checked.")
                continue
            if use.hooks is None:
                self._watcher.direct_calls.ran(module, frame)
            elif self._watcher.hooks.has(id(module)) or self._watcher.hooks.has(GLOBAL):
                self._module_ran(module, use.hooks, frame)

    def _module_ran(self, module: Any, traced: _Hooks, frame: FrameType) -> None:
        # Dynamo checks which functions the traced hooks are. Any beyond their number are not in the code.
        left = dict(traced)
        for hook in self._watcher.hooks.of(id(module), *_STORES) + self._watcher.hooks.of(GLOBAL, *_STORES):
            left[hook.kind] -= 1
            if left[hook.kind] >= 0 and hook.is_forward:
                self._watcher.ran(hook, frame, module)
            elif left[hook.kind] >= 0:
                self._watcher.not_counted(hook)
            elif hook.is_forward or torch.is_grad_enabled():
                self._watcher.bypassed(hook, _entry(frame), _MESSAGE, _CAUSE, module=module)


def _entry(frame: FrameType) -> FrameType:
    """The wrapper through which the program called compiled code."""
    wrappers = (caller for caller in stack(frame) if caller.f_code.co_filename.endswith("_dynamo/eval_frame.py"))
    return next(wrappers, frame)


def _name(code: CodeType) -> tuple[str, str, int]:
    """What compiled code has in common with its original."""
    return code.co_filename, code.co_name, code.co_firstlineno


def _hooks_of(module: Any) -> _Hooks:
    stores = vars(torch.nn.modules.module) | vars(module)
    return {kind: len(stores.get(name, ())) for kind, name in _STORES.items()}
