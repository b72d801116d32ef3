"""The modules that the program has made, and their names. A module does not know its parent, so all are noted."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from typing import Any

_FEWEST_TO_SWEEP = 1024


class Modules:
    def __init__(self, children: Callable[[Any], Mapping[str, Any]]) -> None:
        self._children = children
        # By id, because a module may define its own equality.
        self._all: dict[int, weakref.ref[Any]] = {}
        self._parents: dict[int, tuple[weakref.ref[Any], str]] | None = None
        self._sweep_at = _FEWEST_TO_SWEEP

    def add(self, module: Any) -> None:
        if len(self._all) >= self._sweep_at:
            self._sweep_at = 2 * len(self.living()) + _FEWEST_TO_SWEEP
        self._all[id(module)] = weakref.ref(module)
        self._parents = None

    def living(self) -> list[Any]:
        modules = []
        for key, reference in list(self._all.items()):
            module = reference()
            if module is None:
                self._all.pop(key, None)
            else:
                modules.append(module)
        return modules

    def name(self, module: Any) -> str:
        """Such as `GPT2Model.h.0.mlp`."""
        parents = self._parents
        if parents is None:
            parents = self._parents = self._find_parents()
        path: list[str] = []
        passed = {id(module)}
        while id(module) in parents:
            reference, name = parents[id(module)]
            parent = reference()
            if parent is None or id(parent) in passed:
                break
            passed.add(id(parent))
            path.insert(0, name)
            module = parent
        return ".".join([type(module).__name__, *path])

    def _find_parents(self) -> dict[int, tuple[weakref.ref[Any], str]]:
        parents: dict[int, tuple[weakref.ref[Any], str]] = {}
        for parent in self.living():
            for name, child in list(self._children(parent).items()):
                parents.setdefault(id(child), (weakref.ref(parent), str(name)))
        return parents
