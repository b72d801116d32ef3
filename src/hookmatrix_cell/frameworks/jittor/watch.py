"""Where Jittor keeps its hooks, and how it calls them. A module has one attribute for each kind, and no handles."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Hashable, Iterable, Mapping
from types import CodeType, FrameType
from typing import Any

import jittor

from hookmatrix_cell.protocol.hook_kinds import Event, Hook
from hookmatrix_cell.watch.frames import arguments, first_argument
from hookmatrix_cell.watch.framework import Framework
from hookmatrix_cell.watch.registration import Registration, now

_MODULE = jittor.Module
_ATTRIBUTES = {
    "register_pre_forward_hook": (Hook.FORWARD_PRE, "__fhook2__"),
    "register_forward_hook": (Hook.FORWARD, "__fhook__"),
    "register_output_backward_hook": (Hook.BACKWARD_PRE, "__bohook__"),
    "register_input_backward_hook": (Hook.BACKWARD, "__bihook__"),
    "register_backward_hook": (Hook.BACKWARD, "__bihook__"),
}
_MOST_VARS = 4096
_GRADIENT = jittor.GradHooker.grad.__code__


class Watch(Framework):
    module_class = _MODULE
    forward_name = "execute"
    call_names = frozenset({"__hooked_call__"})

    def start(self) -> None:
        self._grad_began = 0
        self._by_var: dict[int, Registration] = {}
        """The latest hooks on a Var, by its number."""
        self._expected: set[Registration] = set()
        """The backward hooks of the modules whose output has got a gradient."""
        for name, (kind, attribute) in _ATTRIBUTES.items():
            self.events.on_start(getattr(_MODULE, name), functools.partial(self._check_replacement, attribute))
            self.events.on_return(getattr(_MODULE, name), functools.partial(self._registered, kind, attribute))
        self.events.on_start(_GRADIENT, self._gradient_arrived)
        self.events.on_return(jittor.register_hook, self._registered_on_var)
        self.events.on_start(jittor.grad, self._grad_starts)
        self.events.on_return(jittor.grad, self._grad_returned)

    def children(self, module: Any) -> Mapping[str, Any]:
        members = dict(vars(module))
        if issubclass(type(module), jittor.nn.Sequential):
            members = members.get("layers", {})
        return {name: member for name, member in members.items() if issubclass(type(member), _MODULE)}

    def find(self, frame: FrameType) -> Iterable[Hashable]:
        caller = frame.f_back
        if caller and caller.f_code.co_name in self.call_names:
            variables = caller.f_locals
            if "ret" in variables:
                return [(id(variables["self"]), "__fhook__")]
            return [(id(variables["self"]), "__fhook2__")]
        # Jittor may put a function of its own around a gradient hook.
        if caller and caller.f_code.co_name in ("_hook", "bihook"):
            caller = caller.f_back
        if caller and caller.f_code is _GRADIENT:
            return [id(first_argument(caller).hook)]
        return []

    def is_call(self, code: CodeType) -> bool:
        return code.co_name in self.call_names or code is _MODULE.__call__.__code__

    def _check_replacement(self, attribute: str, frame: FrameType) -> None:
        """To replace a hook that has done its work is the usual way to change it."""
        earlier = self.watcher.hooks.with_key((id(first_argument(frame)), attribute))
        if earlier is None or not earlier.is_live() or earlier.calls or not earlier.is_counted:
            return
        if earlier.row.place[:2] != self.watcher.places.of(frame)[:2]:
            message = "Another hook replaced it before it had run."
            self.watcher.bypassed(earlier, frame, message, "one-hook-of-each-kind")

    def _registered(self, kind: Hook, attribute: str, frame: FrameType, result: None) -> None:
        if frame.f_back and frame.f_back.f_code is _MODULE.register_backward_hook.__code__:
            return
        self.watcher.not_seen("Jittor does not tell when a module is copied, so the hooks of copies were not followed.")
        module, function = arguments(frame)
        key = (id(module), attribute)
        stored = id(vars(module)[attribute])
        self.watcher.register(
            frame,
            kind,
            function,
            key=key,
            module=module,
            found_by=key if kind.event is Event.FORWARD else stored,
            is_on=lambda module: id(vars(module).get(attribute)) == stored,
            detail=_reference(frame.f_locals.get("bohook")),
        )

    def _registered_on_var(self, frame: FrameType, var: Any) -> None:
        wrapper = weakref.ref(frame.f_locals["_hook"])
        hook = self.watcher.register(
            frame,
            Hook.TENSOR,
            frame.f_locals["hook"],
            key=object(),
            target=f"a Var of shape {tuple(var.shape)}",
            found_by=id(wrapper()),
            is_on=lambda module: wrapper() is not None,
            is_lasting=False,
        )
        if hook and hook.is_counted:
            self._by_var[var.id] = hook
        if len(self._by_var) > _MOST_VARS:
            self._by_var.pop(next(iter(self._by_var)), None)

    def _grad_starts(self, frame: FrameType) -> None:
        self._grad_began = now()
        self._expected.clear()

    def _gradient_arrived(self, frame: FrameType) -> None:
        function = first_argument(frame).hook
        self._expected.update(hook for hook in self.watcher.hooks if hook.detail and hook.detail() is function)

    def _grad_returned(self, frame: FrameType, gradients: object) -> None:
        message = "A gradient arrived, and the hook did not run."
        for hook in self._expected:
            if hook.is_counted and hook.is_live() and hook.last_run < self._grad_began:
                self.watcher.bypassed(hook, frame, message, "backward-hook-needs-an-input-gradient")
        targets = frame.f_locals["targets"]
        for var in targets if type(targets) in (list, tuple) else [targets]:
            own = self._by_var.get(var.id)
            if own and own.last_run < self._grad_began:
                self.watcher.bypassed(own, frame, message, "register-hook-swaps-the-var")


def _reference(function: object) -> weakref.ref[object] | None:
    """A backward hook is a pair of functions. This refers to the one that gets the gradient of the output."""
    if function is None:
        return None
    return weakref.ref(function)
