"""How a known cause shows when a user's model is compared with its eager run."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from hookmatrix_cell.protocol.hook_kinds import Event, Hook
from hookmatrix_cell.protocol.hook_table import HookState

GRADIENT_HOOKS = tuple(kind for kind in Hook if kind.event is Event.BACKWARD)
WRONG = (HookState.LOST, HookState.DIFFERS, HookState.RECORDS_NOTHING)


@dataclass(frozen=True, kw_only=True)
class Symptom:
    """A hook has the symptom if it meets every field. An empty field asks nothing."""

    cause: str
    """Its name in the hook suite's expectations, which hold its summary and its workaround."""
    states: Collection[HookState]
    modes: Collection[str] = ()
    under: str = ""
    kinds: Collection[Hook] = ()
    place: str = ""
    """A regular expression for the hooked part, written as "ClassOfItsHolder.name". The model itself is "model"."""
    message: str = ""
    """A regular expression for the error that the hook causes."""
    changed_later: bool = False
    """Whether the hook is added or removed after the first step."""
    has_options: bool = False
    has_successor: bool = False
    """Whether a later hook of its kind has the same target."""
    only_in_record: bool = False
    """Whether all that is missing is what the hook records."""
