"""Finds modules whose parameters are used while they are not called, so that their hooks do not run."""

from __future__ import annotations

import dis
import functools
import inspect
import weakref
from types import CodeType, FrameType
from typing import Any

from hookmatrix_cell.protocol.watch_log import Place, Seen
from hookmatrix_cell.watch.conventions import Conventions
from hookmatrix_cell.watch.events import Events
from hookmatrix_cell.watch.frames import arguments, first_argument, function_of, stack
from hookmatrix_cell.watch.places import Origin, Places
from hookmatrix_cell.watch.registration import Registration, now
from hookmatrix_cell.watch.registry import GLOBAL, Registry
from hookmatrix_cell.watch.reporter import Reporter

_MESSAGE = "The module's parameters were used, and it was not called."
_NOT_VALUES = {"None", "dtype", "device", "place", "shape", "size", "ndim", "dim", "numel", "requires_grad", "grad"}
_COMPUTING = {"", "T", "t", "mT"}
_MOST_MODULES = 100_000


class ParameterUse:
    """Reading an attribute is frequent, so it is watched only while some hook has not run yet, or is global."""

    def __init__(
        self, conventions: Conventions, events: Events, places: Places, hooks: Registry, reporter: Reporter
    ) -> None:
        self._conventions = conventions
        self._events = events
        self._places = places
        self._hooks = hooks
        self._reporter = reporter
        self._getter = function_of(inspect.getattr_static(conventions.module_class, "__getattr__", None))
        self._waiting: set[Registration] = set()
        self._last_called: dict[int, int] = {}
        """When a global hook last ran for the module with this id."""
        self._suspects: set[int] = set()
        self._used_outside: dict[Registration, Place] = {}

    def registered(self, hook: Registration) -> None:
        if self._getter and hook.is_forward and hook.is_counted:
            self._waiting.add(hook)
            self._events.on_start(self._getter, self._attribute_read)

    def ran(self, hook: Registration, module: Any) -> None:
        if hook.module:
            self.forget(hook)
            return
        if len(self._last_called) > _MOST_MODULES:
            self._last_called.clear()
        self._last_called[id(module)] = now()

    def ended(self, hook: Registration) -> None:
        """The hook is gone, or the program is over."""
        if place := self._used_outside.get(hook):
            self._reporter.report(Seen.USED_WITHOUT_CALL, hook, None, _MESSAGE, at=place)
        self.forget(hook)

    def forget(self, hook: Registration) -> None:
        if hook in self._waiting:
            self._used_outside.pop(hook, None)
            self._waiting.discard(hook)
            if not self._waiting:
                self._events.off_start(self._getter, self._attribute_read)

    def _attribute_read(self, frame: FrameType) -> None:
        module = first_argument(frame)
        if not (self._hooks.has(id(module)) or self._hooks.has(GLOBAL)) or id(module) in self._suspects:
            return
        if self._conventions.parameters(module).get(arguments(frame)[1]) is None or not self._not_run_on(module):
            return
        reader = frame.f_back or frame
        attribute = _what_follows(reader.f_code, reader.f_lasti)
        if attribute in _NOT_VALUES or not self._has_forward(module) or self._conventions.call_of(module, reader):
            return
        calls = [caller for caller in stack(reader) if caller.f_code.co_name in self._conventions.call_names]
        if calls:
            self._judge_after(calls[-1], module, reader)
        # Outside a model, most reads serve to set or to inspect a parameter.
        elif attribute in _COMPUTING and self._places.origin(reader) is Origin.USER:
            for hook in self._not_run_on(module):
                if hook.module and hook not in self._used_outside:
                    self._used_outside[hook] = self._places.of(reader)

    def _judge_after(self, call: FrameType, module: Any, reader: FrameType) -> None:
        """The module may still be called later in this pass through the model."""
        if self._conventions.is_tracing(reader):
            return
        key, reference, place = id(module), weakref.ref(module), self._places.of(reader)
        causes = {
            hook: self._conventions.cause(Seen.USED_WITHOUT_CALL, hook, reader) for hook in self._not_run_on(module)
        }

        def judge(call: FrameType, raised: bool) -> None:
            self._suspects.discard(key)
            module = reference()
            if raised or module is None:
                return
            for hook in self._not_run_on(module):
                cause = causes.get(hook)
                self._reporter.report(
                    Seen.USED_WITHOUT_CALL, hook, call, _MESSAGE, at=place, cause=cause, module=module
                )
                if hook.module:
                    self.forget(hook)

        self._suspects.add(key)
        self._events.on_exit(call, judge)

    def _not_run_on(self, module: Any) -> list[Registration]:
        last_called = self._last_called.get(id(module), 0)
        everywhere = [hook for hook in self._hooks.of(GLOBAL) if hook.created > last_called]
        return [hook for hook in self._hooks.of(id(module)) + everywhere if hook in self._waiting]

    def _has_forward(self, module: Any) -> bool:
        """A list of parameters is never meant to be called."""
        name = self._conventions.forward_name
        inherited = inspect.getattr_static(self._conventions.module_class, name, None)
        return inspect.getattr_static(type(module), name, None) is not inherited


@functools.lru_cache(maxsize=1024)
def _what_follows(code: CodeType, offset: int) -> str:
    """The attribute that is read from a value, such as `dtype`. "None" for a test like `bias is None`, or else ""."""
    following = [instruction for instruction in dis.get_instructions(code) if instruction.offset > offset][:2]
    if any(instruction.opname == "IS_OP" or instruction.opname.endswith("_NONE") for instruction in following):
        return "None"
    if following and following[0].opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"):
        return str(following[0].argval)
    return ""
