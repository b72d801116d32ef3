"""The hooks that one run registers, whether through `fw`, directly or in a library.

Python's profile function sees each call of a registration, so nothing in the framework is replaced. In the runs that
are compared, the framework gets the user's very function. A further run may ask what one hook does: there the profile
function changes the registration's argument, as a debugger would, so the user's handle still works.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from hookmatrix_cell.frameworks.base.adapter import Adapter, Function, Module
from hookmatrix_cell.frameworks.base.lookup import MissingApi
from hookmatrix_cell.protocol.hook_kinds import Event, Hook, Target

_TARGETS = (Target.MODULE, Target.TENSOR, Target.GLOBAL)
_KINDS = [kind for kind in Hook if kind.target in _TARGETS and kind.event in (Event.FORWARD, Event.BACKWARD)]


@dataclass(kw_only=True)
class HookInfo:
    """One hook, without the objects of a run. Its place in the order of registration identifies it."""

    kind: Hook
    step: int
    """The first step in which it is registered, from 0."""
    removed_before: int | None = None
    """The first step in which it is gone."""
    has_options: bool = False
    has_successor: bool = False
    name: str = ""
    """Such as `model.layers.0.register_forward_hook(clip)`."""
    place: str = ""
    """Its module or weight as "ClassOfItsHolder.name", or "model"."""

    @property
    def holder(self) -> str:
        return self.place.partition(".")[0]


class _Flag:
    fired = False


@dataclass(kw_only=True)
class _Registration:
    info: HookInfo
    api: str
    target: Any
    function: Function
    flag: _Flag
    handle: Any = None


class Registrations:
    def __init__(self, adapter: Adapter, *, left_out: Collection[int], flagged: Collection[int]) -> None:
        """Hooks are given by number. One that is flagged notes that it fires."""
        self._adapter = adapter
        self.left_out = left_out
        self._flagged = flagged
        self._kinds: dict[str, Hook] = {}
        # Where two kinds share a name, the first that the framework has is meant.
        for kind in sorted(_KINDS, key=lambda kind: kind not in adapter.spec.hooks):
            self._kinds.setdefault(adapter.hook_names.get(kind, kind.value), kind)
        self._packages = {each.__module__.partition(".")[0] for each in adapter.module_type.__mro__}
        self._all: list[_Registration] = []
        self._step = 0
        self._open: FrameType | None = None
        """The frame of a registration that has not returned yet. Those that it calls are a part of it."""

    @property
    def hooks(self) -> list[HookInfo]:
        return [each.info for each in self._all]

    @contextlib.contextmanager
    def watching(self, step: int) -> Iterator[None]:
        """Around the user's code that prepares this step."""
        self._step = step
        first = len(self._all)
        earlier = sys.getprofile()
        sys.setprofile(self._on_event)
        try:
            yield
        finally:
            sys.setprofile(earlier)
        for number in range(first, len(self._all)):
            if number in self.left_out:
                self._remove(self._all[number])

    def is_handle(self, value: Any) -> bool:
        return any(value is each.handle for each in self._all)

    def take_fired(self) -> set[int]:
        """The flagged hooks that fired since the last call."""
        fired = {number for number, each in enumerate(self._all) if each.flag.fired}
        for each in self._all:
            each.flag.fired = False
        return fired

    def name_hooks(self, net: Module) -> None:
        """Name the new ones after their places in the model."""
        new = [each for each in self._all if not each.info.name]
        if not new:
            return
        modules = self._adapter.named_modules(net)
        paths = {id(part): path for path, part in (*self._adapter.named_parameters(net), *modules)}
        classes = {path: type(module).__name__ for path, module in modules}
        taken = {each.info.name for each in self._all}
        for each in new:
            path = paths.get(id(each.target))
            if each.target is None:
                owner = ""
            elif path is None:
                owner = f"<{type(each.target).__name__} outside the model>."
            elif path:
                owner = f"model.{path}."
                holder, _, attribute = path.rpartition(".")
                each.info.place = f"{classes.get(holder)}.{attribute}"
            else:
                owner = "model."
                each.info.place = "model"
            plain = name = f"{owner}{each.api}({_name_of(each.function)})"
            count = 1
            while name in taken:
                count += 1
                name = f"{plain} #{count}"
            taken.add(name)
            each.info.name = name

    def remove_global_hooks(self) -> None:
        """They would act on the model of the next run too."""
        for each in self._all:
            if each.target is None:
                self._remove(each)

    def _remove(self, registration: _Registration) -> None:
        if registration.info.removed_before is None:
            with contextlib.suppress(MissingApi):  # it stays, as a hook that does nothing
                self._adapter.remove(registration.info.kind, registration.target, registration.handle)

    def _on_event(self, frame: FrameType, event: str, result: Any) -> None:
        if self._open:
            if event == "return" and frame is self._open:
                self._all[-1].handle = result
                self._open = None
        elif event == "call":
            name = frame.f_code.co_name
            if name in self._kinds:
                self._on_registration(frame, self._kinds[name])
            elif name.startswith("remove") and frame.f_code.co_argcount:
                self._on_removal(name, frame.f_locals[frame.f_code.co_varnames[0]])

    def _on_registration(self, frame: FrameType, kind: Hook) -> None:
        code = frame.f_code
        # A library may have a method of the same name, which then calls the framework's.
        if frame.f_globals.get("__name__", "").partition(".")[0] not in self._packages:
            return
        parameters = list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        arguments = frame.f_locals
        target = None
        if kind.target is not Target.GLOBAL and parameters:
            target = arguments[parameters.pop(0)]
        if not parameters or not callable(arguments[parameters[0]]):
            return
        function = arguments[parameters[0]]
        has_options = any(arguments[option] is True for option in parameters[1:])
        info = HookInfo(kind=kind, step=self._step, has_options=has_options)
        for earlier in self._all:
            earlier.info.has_successor |= earlier.target is target and earlier.info.kind is kind
        flag = _Flag()
        number = len(self._all)
        self._all.append(_Registration(info=info, api=code.co_name, target=target, function=function, flag=flag))
        self._open = frame
        if number in self.left_out:
            arguments[parameters[0]] = _do_nothing
        elif number in self._flagged:
            arguments[parameters[0]] = _flagging(function, flag)

    def _on_removal(self, method: str, owner: Any) -> None:
        for each in self._all:
            by_handle = method == "remove" and owner is each.handle
            by_module = owner is each.target and method == each.api.replace("register", "remove")
            if (by_handle or by_module) and each.info.removed_before is None:
                each.info.removed_before = self._step


def _do_nothing(*args: Any) -> None:
    return None


def _flagging(function: Function, flag: _Flag) -> Function:
    def hook(*args: Any) -> Any:
        flag.fired = True
        return function(*args)

    return hook


def _name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))
