"""Follows the hooks of one framework, from their registration to their end."""

from __future__ import annotations

import inspect
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from types import CodeType, FrameType, ModuleType
from typing import Any

from hookmatrix_cell.protocol.hook_kinds import Hook, Target
from hookmatrix_cell.protocol.watch_log import Place, Row, Seen
from hookmatrix_cell.watch.conventions import Conventions
from hookmatrix_cell.watch.direct_calls import AROUND_FORWARD, DirectCalls
from hookmatrix_cell.watch.events import Events
from hookmatrix_cell.watch.frames import arguments, first_argument, function_of, may_have_effects, stack, undecorated
from hookmatrix_cell.watch.journal import Journal
from hookmatrix_cell.watch.leftovers import Leftovers
from hookmatrix_cell.watch.modules import Modules
from hookmatrix_cell.watch.parameter_use import ParameterUse
from hookmatrix_cell.watch.places import Origin, Places
from hookmatrix_cell.watch.registration import Registration, now
from hookmatrix_cell.watch.registry import GLOBAL, Registry
from hookmatrix_cell.watch.reporter import Reporter

_PARTNERS = {Hook.FORWARD_PRE: Hook.FORWARD, Hook.GLOBAL_FORWARD_PRE: Hook.GLOBAL_FORWARD}
_PRE_HOOKS = tuple(_PARTNERS)
_MOST_UNREADABLE = 4096


class Watcher:
    def __init__(self, package: ModuleType, conventions: Conventions, events: Events, journal: Journal) -> None:
        self._framework = package.__name__
        self._conventions = conventions
        self._events = events
        self._journal = journal
        self._modules = Modules(conventions.children)
        self._unreadable: deque[Registration] = deque()
        self.places = Places(package)
        self.hooks = Registry(self._gone)
        self.reporter = Reporter(conventions, self.places, self._modules, journal)
        self.direct_calls = DirectCalls(conventions, events, self.hooks, self.reporter)
        self._leftovers = Leftovers(events, self.places, self.reporter)
        self._parameter_use = ParameterUse(conventions, events, self.places, self.hooks, self.reporter)
        for name in ("__init__", "__setstate__"):
            if function := undecorated(inspect.getattr_static(conventions.module_class, name, None)):
                events.on_start(function, self._module_made)

    def register(
        self,
        frame: FrameType,
        kind: Hook,
        function: object,
        *,
        key: Hashable,
        module: Any = None,
        target: str = "",
        owner: Hashable = None,
        found_by: Hashable = None,
        is_on: Callable[[Any], bool] | None = None,
        is_lasting: bool = True,
        is_counted: bool = True,
        detail: object = None,
        is_copy: bool = False,
        row: Row | None = None,
    ) -> Registration | None:
        """Note a hook that the framework's function in `frame` has just registered.

        `key` names it for `removed`. A hook has a `module`, or else a `target` in words and the identity of its
        `owner`. `is_on` gets the module or None, and must keep nothing alive. `found_by` is for `Conventions.find`,
        and by default the module's id. A hook on an intermediate value is not lasting. A copy came with
        a copied module, and joins its original's `row` if that is known.
        """
        if self._is_frameworks_own_import(frame):
            return None
        if module is not None:
            owner = id(module)
            found_by = found_by or owner
            target = type(module).__name__
        elif kind.target is Target.GLOBAL:
            owner = GLOBAL
            target = target or "every module"
        python_function = function_of(function)
        code = python_function.__code__ if python_function else None
        hook = Registration(
            kind=kind,
            key=key,
            row=row or self._row(frame, kind, code, is_loaded=is_copy),
            code=code,
            module=None if module is None else weakref.ref(module),
            target=target,
            owner=owner,
            found_by=found_by,
            is_on=is_on or (lambda module: True),
            is_counted=is_counted and python_function is not None,
            detail=detail,
            process=self._journal.process,
        )
        self.removed(key)
        self.hooks.add(hook)
        hook.row.registered += 1
        hook.row.all_calls_counted &= hook.is_counted
        self.reporter.guess_name(hook)
        self._journal.changed(hook.row)

        if hook.code and hook.is_counted:
            self._events.on_start_of_code(hook.code, self._code_started)
        if kind in AROUND_FORWARD:
            for hooked in self._modules.living() if module is None else [module]:
                self.direct_calls.watch(hooked)
        self._parameter_use.registered(hook)
        if is_lasting and row is None and not is_copy:
            self._leftovers.registered(hook, frame)
            self._note_pile(hook, frame)
        if is_on is None and module is None:
            self._expect_no_end(hook)
        return hook

    def removed(self, key: Hashable) -> None:
        if hook := self.hooks.with_key(key):
            self.hooks.remove(hook, is_removed=hook.module is None or hook.module() is not None)

    def hooks_on(self, module: Any, *kinds: Hook) -> list[Registration]:
        return self.hooks.of(id(module), *kinds)

    def ran(self, hook: Registration, frame: FrameType, module: Any = None) -> None:
        """Count a call. `module` is the one that a global hook was called for."""
        hook.calls += 1
        hook.last_run = now()
        hook.row.calls += 1
        if not hook.is_named:
            self.reporter.name(hook)
        self._journal.changed(hook.row)
        self._leftovers.ran(hook, frame)
        if hook.is_forward:
            self._parameter_use.ran(hook, module)
            if self._conventions.is_recomputing(frame) and (hook.code is None or may_have_effects(hook.code)):
                message = "The hook ran again in recomputation. If it counts or stores something, it did so twice."
                self.reporter.report(Seen.RECOMPUTED, hook, frame, message, at=self._callers_place(frame))

    def bypassed(
        self,
        hook: Registration,
        frame: FrameType,
        message: str,
        cause: str | None = None,
        *,
        at: Place | None = None,
        module: Any = None,
    ) -> None:
        self.reporter.report(Seen.BYPASSED, hook, frame, message, cause=cause, at=at, module=module)

    def not_counted(self, hook: Registration) -> None:
        """The hook may have run where its calls cannot be seen."""
        self._parameter_use.forget(hook)
        if hook.row.all_calls_counted:
            hook.row.all_calls_counted = False
            self._journal.changed(hook.row)

    def not_seen(self, text: str) -> None:
        self._journal.not_seen(text)

    def settle(self) -> None:
        """Bring the rows up to date for a report."""
        self.hooks.sweep()
        for hook in self.hooks:
            self._parameter_use.ended(hook)
            self.reporter.name(hook)

    def _row(self, frame: FrameType, kind: Hook, code: CodeType | None, *, is_loaded: bool) -> Row:
        # A public function may leave the work to a private one of the same name.
        while frame.f_back and frame.f_back.f_code.co_name == frame.f_code.co_name.lstrip("_"):
            if self.places.origin(frame.f_back) is not Origin.FRAMEWORK:
                break
            frame = frame.f_back
        row = Row(place=self.places.of(frame), framework=self._framework, kind=kind.value, is_loaded=is_loaded)
        if frame.f_code.co_name.lstrip("_").startswith("register_"):
            row.kind = frame.f_code.co_name.lstrip("_")
        for caller in stack(frame.f_back):
            if self.places.origin(caller) is not Origin.FRAMEWORK:
                break
            is_decorator = not caller.f_code.co_argcount and caller.f_code.co_flags & inspect.CO_VARARGS
            if not is_decorator:
                row.via = "{}:{}".format(*self.places.line(caller))
                break
        if code:
            row.function = f"{code.co_filename}:{code.co_firstlineno}"
        return self._journal.row(row)

    def _is_frameworks_own_import(self, frame: FrameType) -> bool:
        for caller in stack(frame):
            if self.places.origin(caller) is not Origin.FRAMEWORK:
                return False
            if caller.f_code.co_name == "<module>":
                return True
        return False

    def _expect_no_end(self, hook: Registration) -> None:
        """Nothing tells when the tensor of such a hook is freed, so only the latest ones are kept."""
        self._unreadable.append(hook)
        if len(self._unreadable) > _MOST_UNREADABLE:
            oldest = self._unreadable.popleft()
            self.hooks.remove(oldest, is_removed=False)

    def _gone(self, hook: Registration, is_removed: bool) -> None:
        self._parameter_use.ended(hook)
        self.reporter.name(hook)
        if hook.process != self._journal.process:
            return  # it was inherited through a fork, and the parent still has it
        if is_removed:
            hook.row.removed += 1
        else:
            hook.row.freed += 1
        self._journal.changed(hook.row)

    def _module_made(self, frame: FrameType) -> None:
        module = first_argument(frame)
        self._modules.add(module)
        if self.hooks.of(GLOBAL, *AROUND_FORWARD):
            self.direct_calls.watch(module)

    def _code_started(self, code: CodeType, frame: FrameType) -> None:
        found = self.hooks.with_code(code, self._conventions.find(frame))
        if len(found) > 1:
            found = [hook for hook in found if hook.is_live()] or found
        if not found or not (selected := self._conventions.select(found, frame)):
            return
        hook = selected[0]
        if len(selected) > 1:
            hook = min(selected, key=lambda hook: (hook.last_run, hook.created))
        module = None
        if hook.is_forward and hook.module is None:
            module = next((value for value in arguments(frame)[::-1] if self._is_module(value)), None)
        self.ran(hook, frame, module)
        if hook.kind in _PRE_HOOKS and may_have_effects(code):
            self._await_partner(hook, frame)

    def _is_module(self, value: object) -> bool:
        return issubclass(type(value), self._conventions.module_class)

    def _await_partner(self, pre_hook: Registration, frame: FrameType) -> None:
        partners = self.hooks.of(pre_hook.owner, _PARTNERS[pre_hook.kind])
        if not partners:
            return
        began = pre_hook.last_run

        def ended(call: FrameType, raised: bool) -> None:
            for partner in partners:
                if raised and partner.is_counted and partner.last_run < began and partner.is_live():
                    message = "The module's pre-hook ran, and the call ended before this hook could run."
                    self.reporter.report(Seen.UNPAIRED, partner, call, message, at=self._callers_place(call))

        for caller in stack(frame):
            if caller.f_code.co_name in self._conventions.call_names:
                self._events.on_exit(caller, ended)
                return

    def _callers_place(self, frame: FrameType) -> Place:
        """The line that called the module, not the hook's own line."""
        return self.places.of(frame.f_back or frame)

    def _note_pile(self, hook: Registration, frame: FrameType) -> None:
        if hook.owner is None:
            return
        for other in self.hooks.of(hook.owner, hook.kind):
            is_same_line = other.row.place[:2] == hook.row.place[:2] and other.row.via == hook.row.via
            if other is not hook and other.code is hook.code and is_same_line:
                message = "This line registered the hook again while its earlier one was still there."
                self.reporter.report(Seen.PILED_UP, hook, frame, message)
                return
