"""The hooks that are registered now. It forgets those that are gone, so that memory does not grow with the steps."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from types import CodeType

from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.watch.registration import Registration

GLOBAL = "global"
"""The owner of every global hook."""
_FEWEST_TO_SWEEP = 256
_Index = dict[Hashable, dict[Registration, None]]


class Registry:
    def __init__(self, on_gone: Callable[[Registration, bool], None]) -> None:
        """`on_gone` is told once of each hook that is gone, and whether it was removed rather than freed."""
        self._on_gone = on_gone
        self._all: dict[Registration, None] = {}
        self._by_key: dict[Hashable, Registration] = {}
        self._by_owner: _Index = {}
        self._by_code: _Index = {}
        self._sweep_at = _FEWEST_TO_SWEEP

    def __iter__(self) -> Iterator[Registration]:
        return iter(list(self._all))

    @property
    def is_empty(self) -> bool:
        return not self._all

    def add(self, hook: Registration) -> None:
        if len(self._all) >= self._sweep_at:
            self.sweep()
        self._all[hook] = None
        self._by_key[hook.key] = hook
        self._by_owner.setdefault(hook.owner, {})[hook] = None
        self._by_code.setdefault((id(hook.code), hook.found_by), {})[hook] = None

    def with_key(self, key: Hashable) -> Registration | None:
        return self._by_key.get(key)

    def with_code(self, code: CodeType, found_by: Iterable[Hashable]) -> list[Registration]:
        """Also those that were removed a moment ago: a call that has begun may still run them."""
        found: list[Registration] = []
        for key in found_by:
            found += self._by_code.get((id(code), key), ())
        return found

    def of(self, owner: Hashable, *kinds: Hook) -> list[Registration]:
        if owner not in self._by_owner:
            return []
        hooks = list(self._by_owner.get(owner, ()))
        return [hook for hook in hooks if (not kinds or hook.kind in kinds) and hook.is_live()]

    def has(self, owner: Hashable) -> bool:
        """A quick test, which may be true of an owner whose hooks are gone."""
        return owner in self._by_owner

    def remove(self, hook: Registration, *, is_removed: bool = True) -> None:
        if not hook.is_gone:
            hook.is_gone = True
            _discard(self._by_owner, hook.owner, hook)
            self._on_gone(hook, is_removed)

    def sweep(self) -> None:
        for hook in list(self._all):
            if hook.is_live():
                continue
            # A hook that left a living module without its handle was deleted from the module's dictionary.
            self.remove(hook, is_removed=hook.owner == GLOBAL or bool(hook.module and hook.module() is not None))
            self._all.pop(hook, None)
            _discard(self._by_code, (id(hook.code), hook.found_by), hook)
            if self._by_key.get(hook.key) is hook:
                self._by_key.pop(hook.key, None)
        self._sweep_at = 2 * len(self._all) + _FEWEST_TO_SWEEP


def _discard(index: _Index, key: Hashable, hook: Registration) -> None:
    hooks = index.get(key, {})
    hooks.pop(hook, None)
    if not hooks:
        index.pop(key, None)
