"""The known cause of what became of a hook."""

from __future__ import annotations

import functools
import re
from pathlib import Path

from hookmatrix_cell.frameworks.base.adapter import Adapter
from hookmatrix_cell.frameworks.base.symptoms import Symptom
from hookmatrix_cell.harness.comparing.registrations import HookInfo
from hookmatrix_cell.protocol.expectations import Cause, ExpectationFile
from hookmatrix_cell.protocol.hook_table import HookState
from hookmatrix_cell.verdicts import expectations

_PACKAGE = Path(__file__).parents[2]
# In a cell, in an installed wheel, and in a checkout.
_FOLDERS = (
    _PACKAGE / "expectations",
    _PACKAGE.parent / "hookmatrix/bundled/tests/hooks/expectations",
    _PACKAGE.parent.parent / "tests/hooks/expectations",
)


def of_hook(
    adapter: Adapter, mode: str, under: str, hook: HookInfo, state: HookState, only_in_record: bool
) -> str | None:
    known = _known(adapter.spec.name)
    modes = adapter.spec.lineage(mode)
    for symptom in adapter.symptoms:
        if known and _shows(symptom, modes, under, hook, state, only_in_record):
            return _worded("Known cause", known.causes[symptom.cause])
    return None


def of_error(adapter: Adapter, mode: str, error: Exception) -> str | None:
    known = _known(adapter.spec.name)
    if known is None:
        return None
    modes = set(adapter.spec.lineage(mode))
    for entry in known.entries:
        in_mode = not entry.scope.modes or modes & set(entry.scope.modes)
        is_alike = entry.exception == type(error).__name__ and re.search(entry.message or "", str(error))
        if entry.cause and in_mode and is_alike:
            return _worded("A known cause of this error", known.causes[entry.cause])
    return None


def _shows(
    symptom: Symptom, modes: tuple[str, ...], under: str, hook: HookInfo, state: HookState, only_in_record: bool
) -> bool:
    changed_later = hook.step > 0 or hook.removed_before is not None
    return all(
        (
            state in symptom.states,
            not symptom.modes or set(modes) & set(symptom.modes),
            not symptom.under or under == symptom.under,
            not symptom.kinds or hook.kind in symptom.kinds,
            not symptom.place or re.fullmatch(symptom.place, hook.place),
            not symptom.changed_later or changed_later,
            not symptom.has_options or hook.has_options,
            not symptom.has_successor or hook.has_successor,
            not symptom.only_in_record or only_in_record,
        )
    )


def _worded(heading: str, cause: Cause) -> str:
    text = f"{heading}, {cause.name}: {cause.summary}"
    if cause.workaround:
        return f"{text} Workaround: {cause.workaround}"
    return f"{text} No workaround is known."


@functools.cache
def _known(framework: str) -> ExpectationFile | None:
    """None for a framework that is not built in."""
    for folder in _FOLDERS:
        path = folder / f"{framework}.toml"
        if path.exists():
            return expectations.read(path)
    return None
