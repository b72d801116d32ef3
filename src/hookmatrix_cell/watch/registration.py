"""One hook that was registered."""

from __future__ import annotations

import itertools
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from hookmatrix_cell.protocol.hook_kinds import Event, Hook
from hookmatrix_cell.protocol.watch_log import Place, Row

_MOST_ERRORS = 16

now = itertools.count(1).__next__
"""A clock that only orders events."""


@dataclass(kw_only=True, eq=False)
class Scope:
    """One call of a function, or one use of a context manager, during which hooks were registered."""

    name: str
    error_at: Place | None = None
    """Where an error ended it."""
    caught: deque[tuple[int, Place]] = field(default_factory=lambda: deque(maxlen=_MOST_ERRORS))
    """When and where the latest errors came out of its calls."""


@dataclass(kw_only=True, eq=False)
class Registration:
    kind: Hook
    key: Hashable
    row: Row
    code: CodeType | None
    """What starts when the hook is called. A built-in function has none."""
    module: weakref.ref[Any] | None
    target: str
    owner: Hashable
    found_by: Hashable
    is_on: Callable[[Any], bool]
    is_counted: bool
    detail: Any
    process: str
    scopes: dict[Scope, int] = field(default_factory=dict)
    """Each with the line at which it stood."""
    errors_checked: int = 0
    registrar: Scope | None = None
    """The call of the function that holds the registering line."""
    created: int = field(default_factory=now)
    last_run: int = 0
    calls: int = 0
    is_named: bool = False
    is_gone: bool = False

    def __post_init__(self) -> None:
        self.is_forward = self.kind.event is Event.FORWARD
        self.is_backward = self.kind.event is Event.BACKWARD

    def is_live(self) -> bool:
        if self.is_gone:
            return False
        if self.module is None:
            return self.is_on(None)
        module = self.module()
        return module is not None and self.is_on(module)
