"""The differences that expectations already record: keeping a hunt away from them, and knowing them again."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from hookmatrix_cell.programs.scripts import Symptom
from hookmatrix_cell.protocol.expectations import Entry, ExpectationFile
from hookmatrix_cell.protocol.modes import EAGER
from hookmatrix_cell.protocol.stack import Stack
from hookmatrix_cell.verdicts.expectations import Situation, find

_SYMPTOMS = {"silent": "wrong", "warns": "wrong", "raises": "raises", "crashes": "crashes"}
"""By the kind of an entry."""


@dataclass(frozen=True, kw_only=True)
class Trigger:
    """It matches a program in which one hook has all of these traits."""

    traits: frozenset[str]
    text: str
    cases: tuple[str, ...]
    """The cases, or the features, of its entry."""
    reason: str
    crashes: bool = False

    def matches(self, hooks: Collection[frozenset[str]]) -> bool:
        return any(self.traits <= traits for traits in hooks)


@dataclass(frozen=True)
class Known:
    """An entry that is in force."""

    entry: Entry
    cases: tuple[str, ...]
    """Those of its cases, or features, that it decides."""

    @property
    def triggers(self) -> list[Trigger]:
        crashes = self.entry.kind == "crashes"
        return [
            Trigger(
                traits=frozenset(text.split()), text=text, cases=self.cases, reason=self.entry.reason, crashes=crashes
            )
            for text in self.entry.triggers
        ]

    def explains(self, symptom: Symptom, hooks: Collection[frozenset[str]]) -> bool:
        """Whether a shrunk program has one of the entry's signs, and goes wrong as the entry's cases do."""
        if _SYMPTOMS.get(self.entry.kind or "") != symptom.kind:
            return False
        if self.entry.message and not re.search(self.entry.message, symptom.message):
            return False
        return any(set(sign.split()) <= traits for sign in self.entry.signs for traits in hooks)


def known_differences(
    layers: Sequence[ExpectationFile], *, mode: str, stack: Stack, version_of: Callable[[str], str | None]
) -> list[Known]:
    """The entries with triggers or signs that decide a case in this mode. What is wrong in eager mode is so in all."""

    def decides(entry: Entry, name: str) -> bool:
        of_feature = bool(entry.scope.features)
        situations = [Situation.on(stack, name, each, version_of, of_feature=of_feature) for each in (mode, EAGER)]
        return any(find(layers, situation) is entry for situation in situations)

    known = []
    for entry in (entry for layer in layers for entry in layer.entries if entry.triggers or entry.signs):
        cases = tuple(name for name in entry.scope.cases or entry.scope.features if decides(entry, name))
        if cases:
            known.append(Known(entry, cases))
    return known


def matching(triggers: Sequence[Trigger], hooks: Collection[frozenset[str]]) -> list[Trigger]:
    present = frozenset().union(*hooks)
    return [trigger for trigger in triggers if trigger.traits <= present and trigger.matches(hooks)]
