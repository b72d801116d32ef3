"""Finds hooks that still run after the function or context that registered them has raised."""

from __future__ import annotations

import inspect
import sys
from types import FrameType

from hookmatrix_cell.protocol.watch_log import Error, Seen
from hookmatrix_cell.watch.events import Events
from hookmatrix_cell.watch.frames import arguments, first_argument, function_of, stack
from hookmatrix_cell.watch.places import Origin, Places
from hookmatrix_cell.watch.registration import Registration, Scope, now
from hookmatrix_cell.watch.reporter import Reporter

_COMPREHENSIONS = {"<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>"}
_MOST_CONTEXTS = 1024


class Leftovers:
    def __init__(self, events: Events, places: Places, reporter: Reporter) -> None:
        self._events = events
        self._places = places
        self._reporter = reporter
        self._calls: dict[tuple[int, int], Scope] = {}
        self._contexts: dict[int, Scope] = {}
        self._last_error = 0
        events.on_error(self._error_arrived)

    def registered(self, hook: Registration, frame: FrameType) -> None:
        hook.errors_checked = hook.created
        for caller in stack(frame):
            name = caller.f_code.co_name
            if name in _COMPREHENSIONS or self._places.origin(caller) in (Origin.PYTHON, Origin.FRAMEWORK):
                continue
            hook.scopes[self._scope_of_call(caller)] = caller.f_lineno
            if name in ("__init__", "__enter__") and (context := self._scope_of_context(caller)):
                hook.scopes[context] = caller.f_lineno
        if hook.scopes and not hook.row.via:
            hook.registrar = next(iter(hook.scopes))

    def ran(self, hook: Registration, frame: FrameType) -> None:
        if hook.errors_checked >= self._last_error:
            return
        for scope in [scope for scope in hook.scopes.copy() if scope.error_at]:
            line = hook.scopes.pop(scope, 0)
            error = Error(line, is_registrar=scope is hook.registrar)
            message = f"The hook still ran after an error had ended {scope.name}, which registered it."
            self._reporter.report(Seen.LEFT_BEHIND, hook, frame, message, at=scope.error_at, error=error)

        # While a function handles an error, it may still come to the removal.
        if sys.exc_info()[1] is not None:
            return
        checked, hook.errors_checked = hook.errors_checked, self._last_error
        for scope, line in hook.scopes.copy().items():
            for place in [place for time, place in scope.caught.copy() if time > checked]:
                message = "The hook still ran after an error had skipped its removal."
                error = Error(line, was_caught=True)
                self._reporter.report(Seen.LEFT_BEHIND, hook, frame, message, at=place, error=error)

    def _scope_of_call(self, frame: FrameType) -> Scope:
        key = id(frame), id(frame.f_code)
        if key not in self._calls:
            self._calls[key] = Scope(name=f"{frame.f_code.co_name}()")
            self._events.on_exit(frame, self._call_ended)
        return self._calls[key]

    def _error_arrived(self, frame: FrameType) -> None:
        if scope := self._calls.get((id(frame), id(frame.f_code))):
            self._last_error = now()
            scope.caught.append((self._last_error, self._places.of(frame)))

    def _call_ended(self, frame: FrameType, raised: bool) -> None:
        scope = self._calls.pop((id(frame), id(frame.f_code)), None)
        if scope and raised:
            scope.error_at = self._places.of(frame)
            self._last_error = now()

    def _scope_of_context(self, frame: FrameType) -> Scope | None:
        manager = first_argument(frame)
        leave = function_of(inspect.getattr_static(type(manager), "__exit__", None))
        if leave is None:
            return None
        self._events.on_start(leave, self._context_ends)
        if len(self._contexts) >= _MOST_CONTEXTS:
            self._contexts.pop(next(iter(self._contexts)), None)  # one that was never left
        return self._contexts.setdefault(id(manager), Scope(name=f"`with {type(manager).__name__}`"))

    def _context_ends(self, frame: FrameType) -> None:
        manager, error_type, *_ = [*arguments(frame), None, None]
        scope = self._contexts.pop(id(manager), None)
        if scope is None or error_type is None:
            return
        place = self._places.of(frame)

        def left(frame: FrameType, raised: bool) -> None:
            scope.error_at = place
            self._last_error = now()

        self._events.on_exit(frame, left)
