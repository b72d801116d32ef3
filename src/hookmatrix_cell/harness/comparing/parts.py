"""A comparison for the suite's own models, whose steps cut their results into one named part for each hook."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hookmatrix_cell.frameworks.base.adapter import Function, Module
from hookmatrix_cell.harness.checking import Checking
from hookmatrix_cell.harness.comparing.tensors import arrays_in
from hookmatrix_cell.harness.comparing.values import Arrays, Closeness
from hookmatrix_cell.harness.running import Running
from hookmatrix_cell.protocol.outcomes import Kind
from hookmatrix_cell.verdicts.departure import Departure

_LABEL = "parts that differ"
Step = Callable[[Function, Module], Mapping[str, Any]]


class ComparingParts(Running, Checking):
    def expect_same_parts(
        self,
        build: Callable[[bool], Module],
        step: Step,
        *example: Any,
        reference: Callable[[bool], Module] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
    ) -> None:
        """Check that two calls of `step(call, model)` give the same parts in this mode as in eager mode.

        `build(hooked)` makes the model, and `reference(hooked)` the eager one, if that is another. The case must see
        to it that its hooks have an effect.
        """

        def mismatches(hooked: bool) -> dict[str, str]:
            with self.adapter.uncompiled(self.mode):
                net = (reference or build)(hooked)
                wanted = [self._parts(step(net, net)) for _ in range(2)]
            seen = self._parts_in_mode(build(hooked), step, example)
            return _mismatches(seen, wanted, rtol, atol)

        try:
            found = mismatches(self.with_hooks)
        except Exception:
            self.adapter.note_error()
            self._try_without_hooks(mismatches)
            raise
        summary = "\n".join(list(found.values())[:5])
        self._add(_LABEL, sorted(found), [], right=not found, summary=summary)
        if found:
            self._try_without_hooks(mismatches)

    def _parts_in_mode(self, net: Module, step: Step, example: Sequence[Any]) -> list[dict[str, Arrays]]:
        self.adapter.forget_compiled(self.mode)
        results = []
        for _ in range(2):
            with self.program(net, *example) as call:
                results.append(self._parts(step(call, net)))
        return results

    def _parts(self, results: Mapping[str, Any]) -> dict[str, Arrays]:
        if not results:
            self.trial.mistakes.append("the step gave no part, so nothing is compared; have it return a dict of arrays")
        return {name: arrays_in(self, part, name) for name, part in results.items()}

    def _try_without_hooks(self, mismatches: Callable[[bool], dict[str, str]]) -> None:
        if not self.with_hooks:
            return
        try:
            found = mismatches(False)
        except Exception as error:
            self._note_gap(error)
            cause = f"{type(error).__name__}: {error}"
        else:
            if not found:
                return
            self.trial.departure_without_hooks = Departure(kind=Kind.SILENT.value, observed={_LABEL: sorted(found)})
            self.trial.save()
            cause = next(iter(found.values()))
        self.trial.mistakes.append(f"in {self.mode} mode the model goes wrong without any hook ({cause})")

    def _note_gap(self, error: Exception) -> None:
        """The model raised this without hooks. If it does so in a clean process too, one entry can record that."""
        self.trial.departure_without_hooks = Departure(
            kind=Kind.RAISES.value, exception=type(error).__name__, message=str(error)
        )


def _mismatches(
    seen: list[dict[str, Arrays]], wanted: list[dict[str, Arrays]], rtol: float | None, atol: float | None
) -> dict[str, str]:
    everything = {path: array for part in wanted[0].values() for path, array in part.items()}
    closeness = Closeness.suiting(everything, rtol, atol)
    found: dict[str, str] = {}
    for parts, wanted_parts in zip(seen, wanted, strict=True):
        for name in parts | wanted_parts:
            if mismatch := closeness.mismatch(parts.get(name, {}), wanted_parts.get(name, {})):
                found.setdefault(name, mismatch)
    return found
