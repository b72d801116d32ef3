"""The questions that the watcher asks about a framework."""

from __future__ import annotations

import abc
from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any

from hookmatrix_cell.protocol.watch_log import Seen
from hookmatrix_cell.watch.frames import arguments, first_argument, stack
from hookmatrix_cell.watch.registration import Registration


class Conventions(abc.ABC):
    module_class: Any
    forward_name = "forward"
    call_names: frozenset[str]
    """The functions that are on the stack, with the module as first argument, when it is called with its hooks."""

    @abc.abstractmethod
    def children(self, module: Any) -> Mapping[str, Any]:
        """Like every method here, it runs none of the program's code."""

    def parameters(self, module: Any) -> Mapping[str, Any]:
        """Those that the module's __getattr__ hands out."""
        return {}

    def find(self, frame: FrameType) -> Iterable[Hashable]:
        """A hook's code has started in this frame. Give each `found_by` under which that hook may be registered."""
        return [*map(id, arguments(frame)), None]

    def select(self, hooks: Sequence[Registration], frame: FrameType) -> Sequence[Registration]:
        """Of the hooks that were found, those that the framework may be calling. They are counted in turn."""
        return hooks

    def is_call(self, code: CodeType) -> bool:
        return code.co_name in self.call_names

    def is_recomputing(self, frame: FrameType) -> bool:
        return False

    def is_tracing(self, frame: FrameType) -> bool:
        """Whether a compiler is running the model to record it."""
        return False

    def is_bypassed_by_forward(self, hook: Registration, module: Any, frame: FrameType) -> bool:
        """A forward method was called directly. For a backward hook that matters only if a gradient arrives."""
        return hook.is_forward

    def cause(self, kind: Seen, hook: Registration, frame: FrameType) -> str | None:
        """The name of the known cause, in the framework's expectations, of what the watcher saw in this frame."""
        return None

    def call_of(self, module: Any, frame: FrameType) -> FrameType | None:
        """The innermost call of the module, with its hooks, that is on the stack."""
        for caller in stack(frame):
            if self.is_call(caller.f_code) and first_argument(caller) is module:
                return caller
        return None
