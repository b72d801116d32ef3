"""Static graphs that keep the hooks which their modules had when they were made, and never look at them again."""

from __future__ import annotations

import dis
import functools
import itertools
import weakref
from types import CodeType, FrameType
from typing import Any

from hookmatrix_cell.protocol.watch_log import Seen
from hookmatrix_cell.watch.direct_calls import AROUND_FORWARD
from hookmatrix_cell.watch.registration import Registration
from hookmatrix_cell.watch.watcher import Watcher

_STORING_METHODS = {"append", "extend", "update", "setdefault"}
_STORING_INSTRUCTIONS = {"STORE_SUBSCR", "STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"}


class Graph:
    def __init__(self, watcher: Watcher, *, stale_cause: str, effects_cause: str) -> None:
        """The causes are those of a change of hooks that the graph misses, and of a hook's lost side effects."""
        self._watcher = watcher
        self._stale_cause = stale_cause
        self._effects_cause = effects_cause
        self._modules: dict[int, tuple[weakref.ref[Any], list[Registration]]] = {}

    def add(self, module: Any) -> None:
        """The graph calls this module, with the hooks that it has now."""
        self._modules[id(module)] = (weakref.ref(module), self._watcher.hooks_on(module, *AROUND_FORWARD))

    def ran(self, frame: FrameType, *, records_gradients: bool) -> None:
        for reference, traced in list(self._modules.values()):
            module = reference()
            if module is None:
                continue
            for hook in traced:
                self._traced_hook_ran(hook, frame, records_gradients)
            for hook in self._watcher.hooks_on(module, *AROUND_FORWARD):
                if any(_is_like(hook, other) for other in traced):
                    self._watcher.not_counted(hook)
                elif hook.is_forward or records_gradients:
                    message = "Compiled code ran that was traced without the hook."
                    self._watcher.bypassed(hook, frame, message, self._stale_cause)

    def _traced_hook_ran(self, hook: Registration, frame: FrameType, records_gradients: bool) -> None:
        self._watcher.not_counted(hook)
        self._watcher.not_seen("Hooks that were compiled into a static graph run without Python, and were not counted.")
        if hook.code is None or not (hook.is_forward or records_gradients):
            return
        report = self._watcher.reporter.report
        if hook.is_live():
            if _stores_something(hook.code):
                message = "A graph keeps only the hook's tensor operations. What it stores in Python may be lost."
                report(Seen.COMPILED_IN, hook, frame, message, cause=self._effects_cause)
        elif _returns_something(hook.code) and not self._was_put_back(hook):
            message = "The hook was removed, and compiled code ran that still applies it."
            report(Seen.LEFT_BEHIND, hook, frame, message, cause=self._stale_cause)

    def _was_put_back(self, hook: Registration) -> bool:
        return any(_is_like(hook, other) for other in self._watcher.hooks.of(hook.owner))


def _is_like(one: Registration, other: Registration) -> bool:
    """A hook that is removed and registered again for each call is the one that the graph holds."""
    return one.kind is other.kind and one.code is other.code


@functools.lru_cache(maxsize=1024)
def _stores_something(code: CodeType) -> bool:
    if _STORING_METHODS.intersection(code.co_names):
        return True
    has_store = any(instruction.opname in _STORING_INSTRUCTIONS for instruction in dis.get_instructions(code))
    return has_store and not _returns_something(code)


@functools.lru_cache(maxsize=1024)
def _returns_something(code: CodeType) -> bool:
    """False if in doubt: a lambda returns the result of its last call, which is often None."""
    for before, instruction in itertools.pairwise(dis.get_instructions(code)):
        if instruction.opname != "RETURN_VALUE" or before.opname == "LOAD_CONST":
            continue
        if code.co_name != "<lambda>" or not before.opname.startswith("CALL"):
            return True
    return False
