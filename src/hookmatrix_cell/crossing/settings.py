"""Settings: other ways to compute the usual model, each of which leans on one more feature."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

from hookmatrix_cell.crossing import reference
from hookmatrix_cell.crossing.kinds import KINDS, Kind
from hookmatrix_cell.crossing.reference import INPUT_GRADIENT, OUTPUT, WEIGHT_GRADIENTS, Changes
from hookmatrix_cell.features import Feature, control
from hookmatrix_cell.frameworks.base.adapter import Gradients, Module
from hookmatrix_cell.harness import Harness
from hookmatrix_cell.inputs import X, Y
from hookmatrix_cell.marks import eager_only, needs, on_two_ranks

Hooked = Callable[[Module], Module]
"""Puts the hook on a module, and returns the module."""
Computation = Callable[["Harness", Hooked], Gradients | Mapping[str, Any]]
"""Computes the usual model with its leaf hooked. It gives all results, or some of them by label."""


@dataclass(frozen=True, kw_only=True)
class Setting:
    compute: Computation
    marks: Sequence[pytest.MarkDecorator] = ()
    without: Collection[str] = ()
    """Kinds of hook that make no sense here."""
    compiled: bool = False
    """Whether the setting also runs in the case's other modes."""
    eager_kinds: Collection[str] = ()
    """Kinds of hook that stay in eager mode all the same."""
    forward_calls: int = 1
    backward_calls: int = 1
    readable: bool = True
    """Whether a hook can read the values of its tensors. Inside a transform it cannot."""
    on_ranks: bool = False
    averaged: bool = False
    """Whether rank 0 takes X and rank 1 takes Y, and the weights' gradients are their mean."""

    def run(self, fw: Harness, hooked: Hooked) -> Mapping[str, Any]:
        return labelled(self.compute(fw, hooked))

    def input_of(self, rank: int) -> Any:
        return [X, Y][rank] if self.averaged else X

    def expect(self, fw: Harness, results: Mapping[str, Any], changes: Changes) -> None:
        expected = reference.results(changes, x=self.input_of(fw.rank))
        if self.averaged:
            of_ranks = [reference.results(changes, x=x)[WEIGHT_GRADIENTS] for x in (X, Y)]
            expected[WEIGHT_GRADIENTS] = np.mean(of_ranks, axis=0)
        for label, value in results.items():
            fw.expect(label, value, expected[label])

    def feature(self) -> Feature:
        """The setting's control is the setting itself, with no hook."""
        named = control(self.compute, in_each_mode=self.compiled, on_ranks=self.on_ranks)  # type: ignore[arg-type]
        return dataclasses.replace(named, control=lambda fw: self.expect(fw, self.run(fw, lambda leaf: leaf), []))


def labelled(results: Gradients | Mapping[str, Any]) -> Mapping[str, Any]:
    if isinstance(results, Gradients):
        return {OUTPUT: results.output, INPUT_GRADIENT: results.input, WEIGHT_GRADIENTS: results.weights}
    return results


class Settings:
    """The settings of one topic."""

    def __init__(self, *marks: pytest.MarkDecorator) -> None:
        self._marks = marks
        self._settings: list[tuple[Setting, Feature]] = []

    def add(self, *marks: pytest.MarkDecorator, **options: Any) -> Callable[[Computation], Computation]:
        """A decorator for a computation. The options are the fields of `Setting`."""
        unknown = set(options.get("without", ())) - {kind.name for kind in KINDS}
        if unknown:
            raise ValueError(f"without= names no kind of hook: {sorted(unknown)}; see crossing/kinds.py")

        def decorate(compute: Computation) -> Computation:
            setting = Setting(compute=compute, marks=[*self._marks, *marks], **options)
            self._settings.append((setting, setting.feature()))
            return compute

        return decorate

    def with_changing_hooks(self) -> pytest.MarkDecorator:
        """Run a case for each `setting` and each `kind` of hook that can change a value."""
        return self._crossed([kind for kind in KINDS if kind.result])

    def with_every_hook(self) -> pytest.MarkDecorator:
        """Run a case for each `setting` and each `kind` of hook."""
        return self._crossed(KINDS)

    def _crossed(self, kinds: Sequence[Kind]) -> pytest.MarkDecorator:
        parameters = []
        for setting, feature in self._settings:
            for kind in kinds:
                if kind.name in setting.without:
                    continue
                marks = [*setting.marks, *kind.marks, needs(feature)]
                if setting.on_ranks:
                    marks.append(on_two_ranks)
                if not (setting.compiled and kind.plus_one) or kind.name in setting.eager_kinds:
                    marks.append(eager_only)
                parameters.append(pytest.param(setting, kind, id=f"{feature.name}-{kind.name}", marks=marks))
        return pytest.mark.parametrize(("setting", "kind"), parameters)
