"""Keeping a hunt away from differences that an expectation already records."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from hookmatrix_cell.protocol.expectations import Entry, ExpectationFile
from hookmatrix_cell.protocol.modes import EAGER
from hookmatrix_cell.protocol.stack import Stack
from hookmatrix_cell.verdicts.expectations import Situation, find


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


def triggers_in_force(
    layers: Sequence[ExpectationFile], *, mode: str, stack: Stack, version_of: Callable[[str], str | None]
) -> list[Trigger]:
    """The triggers of the entries that decide a case in this mode. What is wrong in eager mode is wrong in all."""

    def decides(entry: Entry, name: str) -> bool:
        of_feature = bool(entry.scope.features)
        situations = [Situation.on(stack, name, each, version_of, of_feature=of_feature) for each in (mode, EAGER)]
        return any(find(layers, situation) is entry for situation in situations)

    triggers = []
    for entry in (entry for layer in layers for entry in layer.entries if entry.triggers):
        cases = [name for name in entry.scope.cases or entry.scope.features if decides(entry, name)]
        for text in entry.triggers if cases else ():
            traits = frozenset(text.split())
            crashes = entry.kind == "crashes"
            triggers.append(Trigger(traits=traits, text=text, cases=tuple(cases), reason=entry.reason, crashes=crashes))
    return triggers


def matching(triggers: Sequence[Trigger], hooks: Collection[frozenset[str]]) -> list[Trigger]:
    present = frozenset().union(*hooks)
    return [trigger for trigger in triggers if trigger.traits <= present and trigger.matches(hooks)]
