"""Which hooks a difference is due to, if any."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from hookmatrix_cell.harness.comparing.registrations import HookInfo
from hookmatrix_cell.harness.comparing.runs import EVERY_HOOK, GRADIENTS, OUTPUT, RECORD, Program, Run
from hookmatrix_cell.harness.comparing.values import Arrays, Closeness, Mistake, real_values
from hookmatrix_cell.protocol.hook_kinds import Event
from hookmatrix_cell.protocol.hook_table import HookState
from hookmatrix_cell.protocol.modes import EAGER

# Each costs a compilation.
_MOST_RUNS_TO_FIND_A_HOOK = 12


@dataclass(frozen=True, kw_only=True)
class Effect:
    """What changes in eager mode when one hook is left out."""

    on_values: bool
    on_record: bool
    explains_the_difference: bool


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What became of one hook."""

    hook: HookInfo
    state: HookState
    error: Exception | None
    only_in_record: bool
    """Whether all that is missing is what it records."""


class Comparison:
    """The eager run is the reference, and the subject is the run in the mode and under the condition."""

    def __init__(self, program: Program, rtol: float | None, atol: float | None) -> None:
        self.program = program
        self.reference = self._eager(program.run())
        self.hooks = self.reference.hooks
        arrays = self.reference.calls[0].arrays
        self.closeness = Closeness.suiting(
            arrays[OUTPUT] | arrays.get(GRADIENTS, {}), rtol, atol, across_precisions=program.condition.casts
        )
        self._states: dict[int, HookState] = {}
        """By the hook's number. One that is gone before its first step has none."""
        self._errors: dict[int, Exception] = {}
        self._flagged = self._eager(program.run(flagged=EVERY_HOOK))
        self._bare = program.run(left_out=EVERY_HOOK)
        self._effects: dict[int, Effect] = {}
        self._runs_left = _MOST_RUNS_TO_FIND_A_HOOK

    @property
    def has_subject(self) -> bool:
        return self.program.fw.mode != EAGER or bool(self.program.condition.name)

    def check_reference(self) -> None:
        """Raise Mistake unless the eager run can be the judge. Note the hooks that never fire in it."""
        outputs = self.reference.calls[0].arrays[OUTPUT].values()
        floats = [array for array in outputs if array.dtype.kind == "f"]
        if outputs and not any(real_values(array).any() for array in floats or outputs):
            raise Mistake(
                "the output is empty, or all NaN or infinite, so nothing can be compared; "
                "give inputs that the model takes"
            )
        condition = self.program.condition
        if condition.needs_gradients and not any(GRADIENTS in call.arrays for call in self.reference.calls):
            raise Mistake(f"{condition.name} does not run without a backward pass; leave it out, or ask for gradients")
        if [hook.name for hook in self._flagged.hooks] != [hook.name for hook in self.hooks]:
            raise Mistake("two eager runs register different hooks; have `build` and `add_hooks` do the same each time")
        if mismatches := self._flagged.mismatches(self.reference, self.closeness):
            raise Mistake(
                f"two eager runs differ from each other ({'; '.join(mismatches.values())}); "
                "have `build` set a seed, and `add_hooks` make a new record each time"
            )
        fired = set().union(*(call.fired for call in self._flagged.calls))
        for number, hook in enumerate(self.hooks):
            if number in fired:
                self._states[number] = HookState.SAME
            elif hook.removed_before != hook.step and number not in self._flagged.fired_between_steps:
                self._states[number] = HookState.NEVER_FIRES

    def hooks_have_an_effect(self) -> bool:
        """Whether anything would show if all of them were lost."""
        for call in self.reference.calls:
            if self.closeness.shows_a_change(call.arrays[RECORD], call.record_before):
                return True
        for call, other in zip(self.reference.calls, self._bare.calls, strict=False):
            if self.closeness.shows_a_change(call.arrays[RECORD], other.arrays[RECORD]):
                return True
        if self._shows_in_values(self._bare):
            return True
        # There may be hooks that no registration showed, such as a replaced `forward`.
        return self._shows_in_values(self._without_add_hooks().run(left_out=EVERY_HOOK))

    def agrees(self, subject: Run, reference: Run) -> bool:
        if subject.error or subject.invalid or reference.error:
            return False
        return not subject.mismatches(reference, self.closeness)

    def without_hooks(self) -> tuple[Run, Run]:
        """A subject and its reference. They differ only if the model goes wrong by itself."""
        if self.hooks and not self._bare.error:
            bare = self.program.run(like=self._bare, left_out=EVERY_HOOK)
            # Otherwise the cause may be a hook that no registration showed, or a step that switches dropout on.
            if self.agrees(bare, self._bare):
                return bare, self._bare
        program = self._without_add_hooks()
        left_out: Collection[int] = EVERY_HOOK
        reference = program.run(left_out=left_out)
        if reference.error:  # the model needs the hooks that `build` gives it
            left_out = ()
            reference = program.run()
        subject = program.run(like=reference, left_out=left_out)
        if self.hooks and not self._bare.error and self.agrees(subject, reference):
            return bare, self._bare
        return subject, reference

    def may_be_rounding(self, subject: Run, bare: Run, bare_reference: Run) -> bool:
        """Whether the subject is just beyond the tolerance, and the model without hooks only just within it."""
        if subject.error or subject.invalid or subject.mismatches(self.reference, self.closeness.times(4)):
            return False
        return bool(bare.mismatches(bare_reference, self.closeness.times(1 / 4)))

    def check_casting(self, subject: Run) -> None:
        """Autocast leaves some devices and some operations alone."""
        if not self.program.condition.casts or subject.error:
            return
        if not subject.mismatches(self.reference, Closeness.suiting({}, rtol=0, atol=0)):
            raise Mistake("autocast changes no value of this model on this device, so it did not run; leave it out")

    def judge_each_hook(self, subject: Run) -> None:
        live = [number for number, state in self._states.items() if state is HookState.SAME]
        agrees = self.agrees(subject, self.reference)
        for number in live:
            without = self.program.run(left_out={number})
            self._effects[number] = Effect(
                on_values=self._shows_in_values(without),
                on_record=self._shows_in_record(without),
                explains_the_difference=not agrees and self._is_explained_by(subject, without),
            )
        if not agrees:
            self._find_culprits(live, subject, self.reference)
        unproven = [number for number in live if self._states[number] is HookState.SAME and not self._shows(number)]
        if unproven:
            self._see_whether_they_fire(unproven)

    def findings(self) -> Iterator[Finding]:
        for number, state in self._states.items():
            only_in_record = state is HookState.RECORDS_NOTHING
            if state is HookState.LOST:
                only_in_record = not self._effects[number].on_values
            error = self._errors.get(number)
            yield Finding(hook=self.hooks[number], state=state, error=error, only_in_record=only_in_record)

    def _eager(self, run: Run) -> Run:
        self.program.fw.trial.invalid += run.invalid
        if run.error:
            raise Mistake(
                f"the eager run, which is the reference, raised {type(run.error).__name__}: {run.error}; "
                "mend the model or its hooks first"
            ) from run.error
        return run

    def _without_add_hooks(self) -> Program:
        return dataclasses.replace(self.program, add_hooks=None)

    def _shows_in_values(self, without: Run) -> bool:
        """Whether the output or the gradients show that this eager run lacks something."""
        if without.error:
            return True
        return any(
            self.closeness.shows_a_change(call.arrays.get(label, {}), other.arrays.get(label, {}))
            for call, other in zip(self.reference.calls, without.calls, strict=False)
            for label in (OUTPUT, GRADIENTS)
        )

    def _shows_in_record(self, without: Run) -> bool:
        """Only what a second call writes counts. The rest may be left from when a compiler traced the model."""
        for call, other in zip(self.reference.calls, without.calls, strict=False):
            if not call.is_repeat and self.program.fw.mode != EAGER:
                continue
            for path, array in call.arrays[RECORD].items():
                is_written = self.closeness.shows_a_change({path: array}, _only(path, call.record_before))
                if is_written and self.closeness.shows_a_change({path: array}, _only(path, other.arrays[RECORD])):
                    return True
        return False

    def _is_explained_by(self, subject: Run, without: Run) -> bool:
        """Whether the subject is this eager run, but for what hooks record while the model is traced."""
        if subject.error or without.error:
            return False
        for call, other in zip(subject.calls, without.calls, strict=False):
            for label in other.arrays:
                if label == RECORD and not call.is_repeat:
                    continue
                if self.closeness.mismatch(call.arrays.get(label, {}), other.arrays[label]):
                    return False
        return True

    def _find_culprits(self, numbers: list[int], subject: Run, reference: Run) -> None:
        """These two runs differ, and have no other hooks than these."""
        if not numbers:
            return
        if subject.error and len(numbers) == 1:
            self._states[numbers[0]] = HookState.RAISES
            self._errors[numbers[0]] = subject.error
            return
        others = set(range(len(self.hooks))) - set(numbers)
        if not self._is_explained_by(subject, reference):
            for group in self._groups_to_try(numbers, is_whole=reference is self.reference):
                if self._is_explained_by(subject, self.program.run(left_out=others | set(group))):
                    self._states |= dict.fromkeys(group, HookState.LOST)
                    return
        if self._loses_only_the_record(subject, reference):
            recording = [number for number in numbers if self._effects[number].on_record]
            self._states |= dict.fromkeys(recording, HookState.RECORDS_NOTHING)
            return
        if len(numbers) == 1:
            self._states[numbers[0]] = HookState.DIFFERS
            return

        for part in self._split(numbers):
            self._judge_apart(part)
        if all(self._states[number] is HookState.SAME for number in numbers):
            self._states |= dict.fromkeys(numbers, HookState.DIFFERS_TOGETHER)

    def _groups_to_try(self, numbers: list[int], *, is_whole: bool) -> Iterator[list[int]]:
        """Hooks whose loss may be all that is wrong. Eager runs are cheap."""
        if is_whole:
            alone = [number for number in numbers if self._effects[number].explains_the_difference]
            if len(alone) == 1:  # of two equal hooks, either may be the lost one
                yield alone
        if len(numbers) == 1 or all(self._shows(number) for number in numbers):
            yield numbers
        for trait in ("kind", "step", "holder"):
            for group in self._grouped(numbers, trait):
                if 1 < len(group) < len(numbers):
                    yield group

    def _shows(self, number: int) -> bool:
        return self._effects[number].on_values or self._effects[number].on_record

    def _loses_only_the_record(self, subject: Run, reference: Run) -> bool:
        if subject.error or subject.mismatches(reference, self.closeness).keys() != {RECORD}:
            return False
        repeats = [call for call in subject.calls if call.is_repeat]
        return not any(self.closeness.mismatch(call.arrays[RECORD], call.record_before) for call in repeats)

    def _grouped(self, numbers: list[int], trait: str) -> list[list[int]]:
        groups = defaultdict(list)
        for number in numbers:
            groups[getattr(self.hooks[number], trait)].append(number)
        return list(groups.values())

    def _split(self, numbers: list[int]) -> list[list[int]]:
        kinds = self._grouped(numbers, "kind")
        if len(kinds) > 1:
            return kinds
        half = len(numbers) // 2
        return [numbers[:half], numbers[half:]]

    def _judge_apart(self, numbers: list[int]) -> None:
        others = set(range(len(self.hooks))) - set(numbers)
        reference = self.program.run(left_out=others)
        if reference.error or not self._runs_left:
            self._states |= dict.fromkeys(numbers, HookState.NOT_JUDGED)
            return
        self._runs_left -= 1
        subject = self.program.run(like=reference, left_out=others)
        if subject.invalid:
            self._states |= dict.fromkeys(numbers, HookState.NOT_JUDGED)
        elif not self.agrees(subject, reference):
            self._find_culprits(numbers, subject, reference)

    def _see_whether_they_fire(self, numbers: Collection[int]) -> None:
        """For hooks whose loss would not show. A mode that keeps Python's side effects can prove that they ran."""
        fw = self.program.fw
        subject = self.program.run(like=self.reference, flagged=numbers)
        for number in numbers:
            calls = [index for index, call in enumerate(self._flagged.calls) if number in call.fired]
            ran = not subject.error and not subject.invalid
            fired = ran and all(number in subject.calls[index].fired for index in calls)
            not_only_traced = fw.mode == EAGER or any(self._flagged.calls[index].is_repeat for index in calls)
            if fired and not_only_traced:
                continue
            is_gradient_hook = self.hooks[number].kind.event is Event.BACKWARD
            # Where no graph can stand in for the hook, one that did not run is lost.
            if ran and not fired and (fw.mode == EAGER or (fw.runs_saved_model and is_gradient_hook)):
                self._states[number] = HookState.LOST
            else:
                self._states[number] = HookState.NOT_JUDGED


def _only(path: str, arrays: Arrays) -> Arrays:
    return {path: arrays[path]} if path in arrays else {}
