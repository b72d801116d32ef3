"""From a failure to a finding: try its twins, shrink it, group it with its duplicates, and replay it."""

from __future__ import annotations

import functools
import hashlib
import time
from dataclasses import dataclass

from hookmatrix_cell.hunt.mode_runner import Failure, ModeRunner, NotCompiled
from hookmatrix_cell.hunt.scripts import run_script, script_of
from hookmatrix_cell.hunt.steering import Trigger
from hookmatrix_cell.programs import twins
from hookmatrix_cell.programs.model import HOOK_PARAMETERS, Program
from hookmatrix_cell.programs.reference.run import NoRightAnswer
from hookmatrix_cell.programs.scripts import Symptom
from hookmatrix_cell.programs.shrinking import shrink
from hookmatrix_cell.protocol.expectations import Entry
from hookmatrix_cell.protocol.hunt import Finding, Standing

SHRINK_SECONDS = 300

_INCIDENTAL_TRAITS = {
    *("records", "replaces", "returns_none", "by_backward", "by_grad", "functional_gradient", "on_callers_tensor"),
    *("called_before", "on_leaf", "has_view", "on_compiled_input", "on_compiled_root", "on_compiled_child"),
    *("input_without_gradient", "unused_input", "passed_through"),
}
"""One defect often shrinks to programs that differ in these."""


@dataclass(frozen=True)
class _Group:
    """The failures that seem to have one cause."""

    finding: Finding
    symptom: Symptom
    traits: list[frozenset[str]]
    needs_no_compiler: bool

    def holds_in(self, mode: str) -> bool:
        return self.needs_no_compiler or self.finding.mode == mode

    @functools.cached_property
    def trigger(self) -> Trigger | None:
        if self.symptom.kind not in {"crashes", "hangs"} or len(self.traits) != 1 or not self.traits[0]:
            return None
        (traits,) = self.traits
        text = " ".join(sorted(traits))
        return Trigger(traits=traits, text=text, cases=(self.finding.name,), reason=self.finding.observed, crashes=True)

    def includes(self, failure: Failure, mode: str) -> bool:
        if failure.symptom != self.symptom or not self.holds_in(mode):
            return False
        if self.symptom.kind == "raises":
            return True
        return all(any(own <= theirs for theirs in failure.prediction.traits) for own in self.traits)


class Triage:
    """`eager` serves to tell whether a failure in another mode needs that mode."""

    def __init__(self, eager: ModeRunner, versions: str) -> None:
        self.eager = eager
        self.versions = versions
        self._groups: list[_Group] = []

    def triggers(self, mode: str) -> list[Trigger]:
        """A crash or a hang costs as much as hundreds of programs, so the hunt steers round those that it has found."""
        return [group.trigger for group in self._groups if group.trigger and group.holds_in(mode)]

    def add(self, failure: Failure, runner: ModeRunner, number: int) -> Finding:
        """The finding that stands for the failure of the program with that number: an earlier one, or a new one."""
        try:
            # A failure that looks like a known one is still shrunk, since it may turn out to be another.
            return self._earlier(failure, runner, Standing.NEW) or self._examine(failure, runner, number)
        finally:
            # What went wrong may have left the process in a bad state.
            runner.worker.restart()

    def _examine(self, failure: Failure, runner: ModeRunner, number: int) -> Finding:
        # A twin counts only in a process in which no hook has run.
        runner.worker.restart()
        twin = runner.failure_of(twins.without_hooks(failure.program), needs_a_hook=False)
        if twin:
            return self._add_hook_free(twin, runner, number)

        runner.worker.restart()
        if not self._fails_alike(failure.program, failure, runner):
            note = "It did not fail again in a new process, so it may depend on chance or on earlier programs."
            return self._add_unreplayed(failure, runner, number, note)
        if not runner.syntax.is_eager:
            runner.worker.restart()
            in_eager_mode = self.eager.failure_of(failure.program, needs_a_hook=True)
            if in_eager_mode:
                failure = in_eager_mode
                runner = self.eager
        return self._shrink_and_replay(failure, runner, number)

    def _shrink_and_replay(self, failure: Failure, runner: ModeRunner, number: int) -> Finding:
        note = ""
        # Shrinking in one process is quick, but goes astray if a candidate spoils the process for the next.
        for in_new_processes in (False, True):
            deadline = time.monotonic() + SHRINK_SECONDS
            small = self._shrink(failure, runner, in_new_processes=in_new_processes)
            # Only the traits of a program that cannot be made smaller say what its failure needs.
            entry = _explaining(small, runner) if time.monotonic() < deadline else None
            earlier = self._earlier(small, runner, Standing.KNOWN if entry else Standing.NEW)
            if earlier:
                return earlier
            for candidate in (small, failure) if in_new_processes else (small,):
                try:
                    twin = self._failing_twin(candidate.program, runner)
                except NoRightAnswer:
                    note = "It cannot be run without its hooks, so nothing shows that they are the cause."
                    continue
                if twin:
                    return self._add_hook_free(twin, runner, number)
                status, _ = run_script(self._script(candidate, runner), runner.worker.longest_wait)
                if status == 1 and entry and candidate is small:
                    return self._add_group(small, runner, Standing.KNOWN, number, entry=entry)
                if status == 1:
                    return self._add_group(candidate, runner, Standing.NEW, number)
                note = f"It failed again in a new process, but this script then exited with {status}."
            # Do not shrink twice for each further failure of this kind.
            earlier = self._earlier(failure, runner, Standing.NOT_REPLAYED)
            if earlier and earlier.note == note:
                return earlier
        return self._add_unreplayed(failure, runner, number, note)

    def _failing_twin(self, program: Program, runner: ModeRunner) -> Failure | None:
        """Raises NoRightAnswer if no twin can be run, so that nothing shows the hook to be the cause."""
        has_run = False
        for twin in filter(None, [twins.without_hooks(program), twins.with_hooks_as_plain_code(program)]):
            runner.worker.restart()
            try:
                failure = runner.run(twin, runner.predict(twin))
            except NoRightAnswer:
                continue
            except NotCompiled:
                failure = None  # without its hooks the model may have nothing left to compile
            if failure:
                return failure
            has_run = True
        if not has_run:
            raise NoRightAnswer("the program has no valid twin")
        return None

    def _add_hook_free(self, twin: Failure, runner: ModeRunner, number: int) -> Finding:
        standing = Standing.NEEDS_NO_HOOK
        earlier = self._earlier(twin, runner, standing)
        if earlier:
            return earlier
        small = self._shrink(twin, runner)
        return self._earlier(small, runner, standing) or self._add_group(small, runner, standing, number)

    def _add_unreplayed(self, failure: Failure, runner: ModeRunner, number: int, note: str) -> Finding:
        standing = Standing.NOT_REPLAYED
        return self._earlier(failure, runner, standing) or self._add_group(failure, runner, standing, number, note)

    def _earlier(self, failure: Failure, runner: ModeRunner, standing: Standing) -> Finding | None:
        for group in self._groups:
            if group.finding.standing is standing and group.includes(failure, runner.syntax.mode.name):
                return group.finding
        return None

    def _fails_alike(self, program: Program, failure: Failure, runner: ModeRunner) -> Failure | None:
        again = runner.failure_of(program, needs_a_hook=failure.prediction.exercises_a_hook)
        return again if again and again.symptom == failure.symptom else None

    def _shrink(self, failure: Failure, runner: ModeRunner, *, in_new_processes: bool = False) -> Failure:
        failures = {failure.program: failure}

        def still_fails(program: Program) -> bool:
            if in_new_processes:
                runner.worker.restart()
            again = self._fails_alike(program, failure, runner)
            if again:
                failures[program] = again
            return again is not None

        runner.worker.is_shrinking_a_hang = failure.symptom.kind == "hangs"
        small = shrink(failure.program, still_fails, SHRINK_SECONDS)
        runner.worker.is_shrinking_a_hang = False
        return failures[small]

    def _script(self, failure: Failure, runner: ModeRunner) -> str:
        hang_seconds = runner.worker.hang_seconds(runner.syntax.mode.name)
        return script_of(
            failure.program, failure.symptom, runner.syntax, versions=self.versions, hang_seconds=hang_seconds
        )

    def _add_group(
        self,
        failure: Failure,
        runner: ModeRunner,
        standing: Standing,
        number: int,
        note: str = "",
        entry: Entry | None = None,
    ) -> Finding:
        hooks = list(dict.fromkeys(failure.prediction.traits))
        kinds = sorted({kind for traits in hooks for kind in traits if kind in HOOK_PARAMETERS})
        identity = f"{standing.value} {runner.syntax.mode.name} {failure.program}"
        digest = hashlib.sha256(identity.encode()).hexdigest()[:6]
        script = self._script(failure, runner)
        if note:
            script = f"# Program {number} of the hunt went wrong as below. {note}\n{script}"
        finding = Finding(
            name="_".join([*kinds[:2], failure.symptom.kind, digest]),
            standing=standing,
            mode=runner.syntax.mode.name,
            symptom=failure.symptom.kind,
            expected=failure.symptom.what_was_expected,
            observed=failure.symptom.what_came,
            script=script,
            traits=tuple(" ".join(sorted(traits)) for traits in hooks),
            number=number,
            note=note,
            cause=entry.cause if entry else None,
            reason=entry.reason if entry else "",
        )
        # The traits of a failure that does not replay say nothing of its cause.
        traits = [] if standing is Standing.NOT_REPLAYED else [each - _INCIDENTAL_TRAITS for each in hooks]
        self._groups.append(_Group(finding, failure.symptom, traits, runner.syntax.is_eager))
        return finding


def _explaining(small: Failure, runner: ModeRunner) -> Entry | None:
    for known in runner.known:
        if known.explains(small.symptom, small.prediction.traits):
            return known.entry
    return None
