"""From a failure to a finding: try its twins, shrink it, group it with its duplicates, and replay it."""

from __future__ import annotations

import dataclasses
import hashlib
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hookmatrix_cell.programs import tree, twins
from hookmatrix_cell.programs.model import HOOK_PARAMETERS, Program
from hookmatrix_cell.programs.reference.run import NoOpinion
from hookmatrix_cell.programs.scripts import script_of
from hookmatrix_cell.programs.shrinking import shrink
from hookmatrix_cell.programs.symptoms import Symptom
from hookmatrix_cell.programs.trials import Bench, Failure, NotCompiled
from hookmatrix_cell.protocol.hunt import Finding, Standing

SHRINK_SECONDS = 300

_INCIDENTAL_TRAITS = {
    *("records", "replaces", "by_backward", "by_grad", "on_callers_tensor", "added_in_module", "on_built_in"),
    *("used_twice", "returns_its_input", "called_before", "on_input", "on_leaf", "has_view", "compiled_module"),
    *("compiled_function", "on_compiled_input", "on_compiled_root", "on_compiled_child", "repeated_output"),
    *("input_without_gradient", "output_without_gradient", "unused_input"),
}
"""One defect often shrinks to programs that differ in these."""


@dataclass
class _Group:
    """The failures that seem to have one cause."""

    finding: Finding
    symptom: Symptom
    traits: list[frozenset[str]]
    count: int = 1

    def includes(self, failure: Failure) -> bool:
        if failure.symptom != self.symptom:
            return False
        if self.symptom.kind == "raises":
            return True
        return all(any(own <= theirs for theirs in failure.prediction.traits) for own in self.traits)


class Triage:
    """`eager` serves to tell whether a failure in another mode needs that mode."""

    def __init__(self, bench: Bench, eager: Bench, versions: str) -> None:
        self.bench = bench
        self.eager = eager
        self.versions = versions
        self._groups: list[_Group] = []

    @property
    def findings(self) -> list[Finding]:
        return [dataclasses.replace(group.finding, count=group.count) for group in self._groups]

    def add(self, failure: Failure, number: int) -> Finding | None:
        """Take in the failure of the program with that number. Gives the finding if it is the first of its group."""
        bench = self.bench
        twin = bench.failure_of(twins.without_hooks(failure.program), needs_a_hook=False)
        if twin:
            return self._add_hook_free(twin, bench, number)
        if self._count(failure, Standing.NEW):
            return None

        # An earlier program may have left the process in a bad state.
        bench.worker.restart()
        if not self._fails_alike(failure.program, failure, bench):
            return self._add_unreplayed(failure, bench, number)
        if bench is not self.eager:
            in_eager_mode = self.eager.failure_of(failure.program, needs_a_hook=True)
            if in_eager_mode:
                failure, bench = in_eager_mode, self.eager

        small = self._shrink(failure, bench)
        return self._add_shrunk(small, failure, bench, number)

    def _add_shrunk(self, small: Failure, original: Failure, bench: Bench, number: int) -> Finding | None:
        if self._count(small, Standing.NEW):
            return None
        bench.worker.restart()
        for failure in (small, original):
            try:
                twin = self._failing_twin(failure.program, bench)
            except NoOpinion:
                continue
            if twin:
                return self._add_hook_free(twin, bench, number)
            if _replays(self._script(failure, bench), bench.worker.longest_wait):
                return self._add_group(failure, bench, Standing.NEW, number)
        return self._add_unreplayed(small, bench, number)

    def _failing_twin(self, program: Program, bench: Bench) -> Failure | None:
        """Raises NoOpinion if no twin can be run, so that nothing shows the hook to be the cause."""
        has_run = False
        for twin in filter(None, [twins.without_hooks(program), twins.with_hooks_as_plain_code(program)]):
            try:
                failure = bench.run(twin, bench.predict(twin))
            except NoOpinion:
                continue
            except NotCompiled:
                failure = None  # without its hooks the model may have nothing left to compile
            if failure:
                return failure
            has_run = True
        if not has_run:
            raise NoOpinion("the program has no valid twin")
        return None

    def _add_hook_free(self, twin: Failure, bench: Bench, number: int) -> Finding | None:
        if self._count(twin, Standing.NEEDS_NO_HOOK):
            return None
        return self._add_group(self._shrink(twin, bench), bench, Standing.NEEDS_NO_HOOK, number)

    def _add_unreplayed(self, failure: Failure, bench: Bench, number: int) -> Finding | None:
        if self._count(failure, Standing.NOT_REPLAYED):
            return None
        return self._add_group(failure, bench, Standing.NOT_REPLAYED, number)

    def _count(self, failure: Failure, standing: Standing) -> bool:
        """Count the failure with a group that it belongs to, if there is one."""
        for group in self._groups:
            if group.finding.standing is standing and group.includes(failure):
                group.count += 1
                return True
        return False

    def _fails_alike(self, program: Program, failure: Failure, bench: Bench) -> Failure | None:
        again = bench.failure_of(program, needs_a_hook=failure.prediction.exercises_a_hook)
        return again if again and again.symptom == failure.symptom else None

    def _shrink(self, failure: Failure, bench: Bench) -> Failure:
        failures = {failure.program: failure}

        def still_fails(program: Program) -> bool:
            again = self._fails_alike(program, failure, bench)
            if again:
                failures[program] = again
            return again is not None

        return failures[shrink(failure.program, still_fails, SHRINK_SECONDS)]

    def _script(self, failure: Failure, bench: Bench) -> str:
        hang_seconds = bench.worker.hang_seconds(bench.dialect.mode)
        return script_of(
            failure.program, failure.symptom, bench.dialect, versions=self.versions, hang_seconds=hang_seconds
        )

    def _add_group(self, failure: Failure, bench: Bench, standing: Standing, number: int) -> Finding:
        hooks = list(dict.fromkeys(failure.prediction.traits))
        program = tree.as_python(failure.program)
        kinds = sorted({kind for traits in hooks for kind in traits if kind in HOOK_PARAMETERS})
        digest = hashlib.sha256(f"{bench.dialect.mode} {program}".encode()).hexdigest()[:6]
        finding = Finding(
            name="_".join([*kinds[:2], failure.symptom.kind, digest]),
            standing=standing,
            mode=bench.dialect.mode,
            symptom=failure.symptom.kind,
            expected=failure.symptom.what_was_expected,
            observed=failure.symptom.what_came,
            script=self._script(failure, bench),
            program=program,
            traits=tuple(" ".join(sorted(traits)) for traits in hooks),
            number=number,
        )
        # Only a finding is worth telling apart by its traits. The others are grouped by their symptom.
        traits = [each - _INCIDENTAL_TRAITS for each in hooks] if standing is Standing.NEW else []
        self._groups.append(_Group(finding, failure.symptom, traits))
        return finding


def _replays(script: str, timeout: float) -> bool:
    """Whether the script shows the difference in a fresh interpreter."""
    with tempfile.TemporaryDirectory(prefix="hookmatrix-replay-") as folder:
        path = Path(folder, "finding.py")
        path.write_text(script, encoding="utf-8")
        try:
            done = subprocess.run(
                [sys.executable, path], stdin=subprocess.DEVNULL, capture_output=True, timeout=2 * timeout, check=False
            )
        except subprocess.TimeoutExpired:
            return False
    return done.returncode == 1
