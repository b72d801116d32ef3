"""The life of one case: find its expectation, run it, judge it."""

from __future__ import annotations

import dataclasses
import importlib.metadata
import platform
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

import pytest

from hookmatrix_cell import adapters, execution, judging
from hookmatrix_cell.adapters import EAGER, Adapter
from hookmatrix_cell.expectations import ExpectationError, ExpectationFile, Situation, find
from hookmatrix_cell.expectations.entries import FROM_OVERLAY
from hookmatrix_cell.outcomes import Identity, Kind, Outcome, Verdict


@dataclass(frozen=True, kw_only=True)
class Referee:
    framework: str
    device: str
    own: Sequence[ExpectationFile]
    overlays: Sequence[ExpectationFile]

    @property
    def adapter(self) -> Adapter:
        return adapters.load(self.framework, self.device)

    def decide(self, item: pytest.Function, identity: Identity) -> tuple[Verdict, str | None]:
        """The verdict, and the traceback or last output that goes with it."""
        mode = identity.mode or EAGER
        try:
            verdict, details = self._try(item, identity.id, mode)
            if verdict.outcome is Outcome.DIFFERS and mode != EAGER:
                control, details = self._try(item, identity.id, EAGER)
                verdict = judging.with_eager_control(verdict, control)
        except (ExpectationError, execution.ChildError) as error:
            return Verdict(outcome=Outcome.ERROR, reason=str(error)), None
        except subprocess.TimeoutExpired as error:
            return Verdict(outcome=Outcome.TIMEOUT, reason=f"expected to crash, but hung for {error.timeout} s"), None
        return verdict, details

    def _try(self, item: pytest.Function, case: str, mode: str) -> tuple[Verdict, str | None]:
        situation = Situation(case=case, mode=mode, device=self.device, version_of=self._version_of)
        entry = find([*self.own, *self.overlays], situation)
        if entry and entry.kind == Kind.CRASHES:
            trial = execution.run_in_child(item, mode)
        else:
            trial = execution.run_here(item, self.adapter, mode)
        verdict = judging.judge(trial, entry, mode)
        if any(overlay.speaks_of(situation) for overlay in self.overlays):
            verdict = dataclasses.replace(verdict, observation=(verdict.observation or {}) | {FROM_OVERLAY: True})
        return verdict, trial.traceback

    def _version_of(self, name: str) -> str | None:
        if name == self.framework:
            return self.adapter.version
        if name == "python":
            return platform.python_version()
        try:
            return importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            return None
