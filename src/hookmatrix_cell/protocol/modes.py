"""A mode: one way in which a framework runs a model."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hookmatrix_cell.protocol.capabilities import Capability

EAGER = "eager"


class Family(enum.Enum):
    EAGER = enum.auto()
    COMPILED = enum.auto()
    """The live model is compiled."""
    SAVED = enum.auto()
    """The model is written to a file, and what is read back runs."""


@dataclass(frozen=True, kw_only=True)
class Mode:
    name: str
    family: Family
    api: str = ""
    """The framework's entry point for this mode. Its adapter and its source have code for each."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """What selects the mode at that entry point."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Documented settings that differ from the framework's defaults. Every report shows them."""
    lacks: frozenset[Capability] = frozenset()
    """What the framework has, but not in this mode."""
    is_quick: bool = False
    """Whether it is cheap and captures forward hooks. Cases with many parameters run in such modes."""
    keeps_side_effects: bool = False
    """Whether it is cheap, and a hook keeps its Python side effects in it."""
    needs_new_process: bool = False
    """Whether its compiler keeps state from one model to the next, so that each needs a process of its own."""
    like: str | None = None
    """The mode whose expectations and `not_in` marks it inherits."""
    is_extra: bool = False
    """Whether the user has added it."""
    devices: tuple[str, ...] = ()
    """The types of device on which it exists. Empty means all."""
    is_slow: bool = False
    """Whether it exists only on request, and then runs only the cases that are marked for slow modes."""
    proof: str | None = None
    """What shows the adapter that this very back end ran, if it may leave a compiled graph to another."""
    reuses_outputs: bool = False
    """Whether each run writes its results over those of the run before."""

    @property
    def options(self) -> dict[str, Any]:
        return {**self.arguments, **self.settings}

    @property
    def compiles_only_backward(self) -> bool:
        return Capability.FORWARD_PASS in self.lacks


EAGER_MODE = Mode(name=EAGER, family=Family.EAGER)
