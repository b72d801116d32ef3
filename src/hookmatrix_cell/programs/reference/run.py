"""The state of one run of the reference."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any


class InvalidProgram(Exception):
    """The program does something that a framework may refuse."""


class NoRightAnswer(Exception):
    """The program is not valid, or frameworks may rightly differ on it."""


@dataclass(eq=False)
class Recomputation:
    """One call that a framework runs again during the backward pass. The reference runs it once."""

    reentrant: bool


@dataclass(eq=False)
class Run:
    stops_if_ambiguous: bool
    traits: set[str] = field(default_factory=set)
    """What holds for the whole program, and so for each of its hooks."""
    ambiguities: list[str] = field(default_factory=list)
    last_checks: list[Callable[[], None]] = field(default_factory=list)
    """These look for ambiguities that show only once the program has ended."""
    hooks: list[Any] = field(default_factory=list)
    global_hooks: dict[str, Any] = field(default_factory=dict)
    compiled_instances: dict[Any, set[Any]] = field(default_factory=lambda: defaultdict(set))
    """For each class of module, its instances that have run in compiled code."""
    awaits_recomputation: bool = False
    """Whether the present pass has called a module that its backward pass calls again."""
    counter: Iterator[int] = field(default_factory=itertools.count)

    # Where the program is now.
    records_gradients: bool = True
    in_backward: bool = False
    in_compiled_code: bool = False
    in_autocast: bool = False
    recomputation: Recomputation | None = None
    running_hook: Any = None
    running_module: Any = None
    frame: int = -1
    """A number for the running call of a module or a hook."""
    outermost_call: int = -1

    def ambiguous(self, reason: str) -> None:
        if self.stops_if_ambiguous:
            raise NoRightAnswer(reason)
        self.ambiguities.append(reason)

    @contextlib.contextmanager
    def within(self, **place: Any) -> Iterator[None]:
        """Set some of the fields that say where the program is, for the length of a block."""
        before = {name: getattr(self, name) for name in place}
        vars(self).update(place)
        try:
            yield
        finally:
            vars(self).update(before)

    def finish(self) -> list[frozenset[str]]:
        """Make the last checks, and give the traits of each hook, or the program's own if it has none."""
        for check in self.last_checks:
            check()
        if not self.hooks:
            return [frozenset(self.traits)]
        return [frozenset(self.traits.union(hook.traits, *hook.surroundings)) for hook in self.hooks]


_runs: list[Run] = []


def current() -> Run:
    return _runs[-1]


@contextlib.contextmanager
def new_run(*, stops_if_ambiguous: bool = True) -> Iterator[Run]:
    _runs.append(Run(stops_if_ambiguous))
    try:
        yield _runs[-1]
    finally:
        _runs.pop()
