"""Finds calls of a module's forward method that go past its hooks."""

from __future__ import annotations

import inspect
from types import CodeType, FrameType, FunctionType
from typing import Any

from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.watch_log import Seen
from hookmatrix_cell.watch.conventions import Conventions
from hookmatrix_cell.watch.events import Events
from hookmatrix_cell.watch.frames import arguments, first_argument, function_of, has_closure_of, undecorated
from hookmatrix_cell.watch.registry import GLOBAL, Registry
from hookmatrix_cell.watch.reporter import Reporter

AROUND_FORWARD = (
    *(Hook.FORWARD_PRE, Hook.FORWARD, Hook.GLOBAL_FORWARD_PRE, Hook.GLOBAL_FORWARD),
    *(Hook.BACKWARD_PRE, Hook.BACKWARD, Hook.PLAIN_BACKWARD, Hook.GLOBAL_BACKWARD_PRE, Hook.GLOBAL_BACKWARD),
)
"""The kinds of hook that rely on a call of the module."""
_RUNS_LATER = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class DirectCalls:
    def __init__(self, conventions: Conventions, events: Events, hooks: Registry, reporter: Reporter) -> None:
        self._conventions = conventions
        self._events = events
        self._hooks = hooks
        self._reporter = reporter

    def watch(self, module: Any) -> None:
        for function in self.forwards(module):
            self._events.on_start_of_code(function.__code__, self._started)
        # Libraries replace the forward method of a module that has hooks already.
        if setter := function_of(inspect.getattr_static(type(module), "__setattr__", None)):
            self._events.on_start(setter, self._attribute_set)

    def _attribute_set(self, frame: FrameType) -> None:
        name, value = [*arguments(frame), None, None][1:3]
        if type(name) is str and name == self._conventions.forward_name and (function := undecorated(value)):
            self._events.on_start_of_code(function.__code__, self._started)

    def forwards(self, module: Any) -> list[FunctionType]:
        """That of the class, and any that was put on the module itself."""
        name = self._conventions.forward_name
        found = [undecorated(inspect.getattr_static(type(module), name, None)), undecorated(vars(module).get(name))]
        return [function for function in found if function and not function.__code__.co_flags & _RUNS_LATER]

    def ran(self, module: Any, frame: FrameType, message: str = "") -> None:
        """The module's forward method runs in this frame, which may be compiled code."""
        hooks = self._hooks.of(id(module), *AROUND_FORWARD) + self._hooks.of(GLOBAL, *AROUND_FORWARD)
        if not hooks or self._conventions.call_of(module, frame):
            return
        # Recomputation repeats a call that has been judged already.
        if self._conventions.is_recomputing(frame) or self._conventions.is_tracing(frame):
            return
        message = message or f"{self._conventions.forward_name}() was called directly, so the hook did not run."
        for hook in hooks:
            if self._conventions.is_bypassed_by_forward(hook, module, frame):
                self._reporter.report(Seen.BYPASSED, hook, frame.f_back or frame, message, module=module)

    def _started(self, code: CodeType, frame: FrameType) -> None:
        # The usual case must be quick: the caller is the framework's call, or a helper beside it.
        caller = frame.f_back
        while caller and caller.f_code.co_name not in self._conventions.call_names:
            outer = caller.f_back
            caller = outer if outer and outer.f_code.co_filename == caller.f_code.co_filename else None
        if caller:
            return
        module = first_argument(frame)
        if not issubclass(type(module), self._conventions.module_class):
            return
        if not (self._hooks.has(id(module)) or self._hooks.has(GLOBAL)) or self._conventions.call_of(module, frame):
            return
        if any(function.__code__ is code and has_closure_of(frame, function) for function in self.forwards(module)):
            self.ran(module, frame)
