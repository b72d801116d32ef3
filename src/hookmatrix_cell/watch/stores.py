"""Module hooks that a framework keeps in dictionaries, each under a number that is unique in the process."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from types import CodeType, FrameType
from typing import Any

from hookmatrix_cell.protocol.hook_kinds import Event, Hook
from hookmatrix_cell.protocol.watch_log import Row
from hookmatrix_cell.watch.frames import function_of
from hookmatrix_cell.watch.watcher import Watcher

_MOST_ROWS = 4096


class Stores:
    def __init__(self, watcher: Watcher, attributes: Mapping[Hook, str]) -> None:
        """`attributes` has the name under which a module holds the dictionary of each kind."""
        self._watcher = watcher
        self._attributes = attributes
        self._rows: dict[int, tuple[Row, CodeType | None]] = {}
        """The row and the code of the latest hooks, by the number that their copies keep."""

    def registered(self, frame: FrameType, module: Any, kind: Hook, number: int, *, is_copy: bool = False) -> None:
        attribute = self._attributes[kind]
        store = vars(module)[attribute]
        row, code = self._rows.get(number, (None, None))
        function = function_of(store[number])
        if not is_copy or code is not (function and function.__code__):
            row = None  # a new hook, or a copy from another process
        hook = self._watcher.register(
            frame,
            kind,
            store[number],
            key=(id(store), number),
            module=module,
            found_by=found_by(module, kind, number),
            is_on=lambda module: number in (vars(module).get(attribute) or ()),
            is_copy=is_copy,
            row=row,
        )
        if hook:
            self._rows[number] = (hook.row, hook.code)
        if len(self._rows) > _MOST_ROWS:
            self._rows.pop(next(iter(self._rows)), None)

    def removed(self, store: object, number: int) -> None:
        self._watcher.removed((id(store), number))

    def copied(self, frame: FrameType, module: Any) -> None:
        """A copy of a module, or one that is loaded from a pickle, has hooks that nobody registered."""
        for kind, attribute in self._attributes.items():
            store = vars(module).get(attribute) or {}
            for number in list(store):
                known = self._watcher.hooks.with_key((id(store), number))
                if known and known.is_live():
                    self._watcher.not_counted(known)  # a shallow copy runs the same hook
                else:
                    self.registered(frame, module, kind, number, is_copy=True)


def found_by(module: Any, kind: Hook, number: int | None = None) -> Hashable:
    """Only the loops over forward hooks and pre-hooks show the number of the hook that they are at."""
    if kind.event is Event.FORWARD:
        return id(module), number
    return id(module), kind
