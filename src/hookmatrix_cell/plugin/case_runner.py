"""The life of one case: find its expectation, run it, judge it."""

from __future__ import annotations

import dataclasses
import importlib.metadata
import platform
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

import pytest

from hookmatrix_cell import adapters
from hookmatrix_cell.adapters import EAGER, Adapter
from hookmatrix_cell.plugin import execution
from hookmatrix_cell.protocol.expectations import FROM_USER_FILE, ExpectationError, ExpectationFile
from hookmatrix_cell.protocol.outcomes import Identity, Kind, Outcome, Verdict
from hookmatrix_cell.verdicts import judging
from hookmatrix_cell.verdicts.expectations import Situation, find


@dataclass(frozen=True, kw_only=True)
class CaseRunner:
    framework: str
    device: str
    own: Sequence[ExpectationFile]
    user_files: Sequence[ExpectationFile]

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
        entry = find([*self.own, *self.user_files], situation)
        if entry and entry.kind == Kind.CRASHES:
            trial = execution.run_in_child(item, mode)
        else:
            trial = execution.run_here(item, self.adapter, mode)
        verdict = judging.judge(trial, entry, mode)
        if any(situation.is_in(scope) for file in self.user_files for scope in file.scopes):
            verdict = dataclasses.replace(verdict, observation=(verdict.observation or {}) | {FROM_USER_FILE: True})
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
