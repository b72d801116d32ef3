"""Tensor hooks that a framework keeps in C++, where they cannot be read. A call does not show whose hook it is."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from types import FrameType
from typing import Any

from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.watch.registration import Registration
from hookmatrix_cell.watch.watcher import Watcher

ANY_TENSOR = "any tensor"
"""The `found_by` of all these hooks."""


class TensorHooks:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._by_handle: dict[int, Registration] = {}
        self._latest: dict[int, Registration] = {}
        """By the id of a row, its latest hook on an intermediate tensor."""

    def registered(self, frame: FrameType, tensor: Any, function: object, handle: object, *, is_lasting: bool) -> None:
        reference = weakref.ref(tensor)

        def is_on(module: None) -> bool:
            # The backward graph keeps a hook after its tensor has gone. A line's latest hook stands for all of those.
            is_awaited = hook is not None and not hook.calls and self._latest.get(id(hook.row)) is hook
            return is_awaited or reference() is not None

        hook = None
        hook = self._watcher.register(
            frame,
            Hook.TENSOR,
            function,
            key=object(),
            target=f"a tensor of shape {tuple(tensor.shape)}",
            owner=id(tensor) if is_lasting else None,
            found_by=ANY_TENSOR,
            is_on=is_on,
            is_lasting=is_lasting,
        )
        if hook is None:
            return
        self._by_handle[id(handle)] = hook
        if not is_lasting:
            self._latest[id(hook.row)] = hook

    def removed(self, handle: object) -> None:
        if hook := self._by_handle.pop(id(handle), None):
            self._watcher.hooks.remove(hook)

    def select(self, hooks: Sequence[Registration]) -> Sequence[Registration]:
        """A call is counted only if it can belong to just one line."""
        if len({id(hook.row) for hook in hooks}) == 1:
            return hooks
        for hook in hooks:
            self._watcher.not_counted(hook)
        self._watcher.not_seen("Several lines put one function on tensors, and its calls could not be told apart.")
        return []
