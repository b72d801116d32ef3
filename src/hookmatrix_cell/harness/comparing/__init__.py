"""Whether a user's hooks do on their own model, in the case's mode, what they do in eager mode."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from hookmatrix_cell.frameworks.base.adapter import Adapter, Function, Module
from hookmatrix_cell.harness.comparing.causes import known_cause
from hookmatrix_cell.harness.comparing.comparison import Comparison, Finding
from hookmatrix_cell.harness.comparing.conditions import condition_for
from hookmatrix_cell.harness.comparing.parts import ComparingParts
from hookmatrix_cell.harness.comparing.runs import EVERY_HOOK, Program, Run
from hookmatrix_cell.harness.comparing.values import Mistake
from hookmatrix_cell.protocol.hook_table import HookState

_SAME = "as in eager mode"
_MOST_NAMES = 5
_ADVICE = {
    HookState.NEVER_FIRES: (
        "Its module or weight takes no part in these calls; hook one that does, or leave the hook out. "
        "A gradient hook also needs gradients=True."
    ),
    HookState.NOT_JUDGED: (
        "Its loss would not show, and this mode gave no proof that it runs in every call. "
        "Give inputs on which it changes a value, or have add_hooks return the list that it appends to."
    ),
}


class Comparing(ComparingParts):
    def __init__(self, adapter: Adapter, mode: str) -> None:
        super().__init__(adapter, mode)
        self._comparisons = 0

    def expect_same_as_eager(
        self,
        build: Callable[[], Module],
        add_hooks: Callable[[Module], Any] | None,
        *inputs: Any,
        keywords: Mapping[str, Any] | None = None,
        loss: Function | None = None,
        under: str | Callable[[Module], Module | None] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        gradients: bool = True,
    ) -> None:
        """Check a hooked model's output and gradients, what `add_hooks` returns, and each hook by itself.

        `build` must give a new model with the same weights each time. If `add_hooks` is a generator, each `yield` is
        a step. See docs/comparing.md.
        """
        self._comparisons += 1
        try:
            _check_arguments(self.adapter, build, add_hooks, loss, gradients)
            program = Program(
                fw=self,
                build=build,
                add_hooks=add_hooks if self.with_hooks else None,
                inputs=inputs,
                keywords=keywords or {},
                loss=loss,
                condition=condition_for(self, under),
                gradients=gradients,
            )
            if self.with_hooks:
                self._compare(Comparison(program, rtol, atol))
            elif error := program.run(like=program.run(left_out=EVERY_HOOK), left_out=EVERY_HOOK).error:
                raise error
        except Mistake as mistake:
            self.trial.mistakes.append(str(mistake))
            if mistake.__cause__:
                raise mistake.__cause__ from None

    def _compare(self, comparison: Comparison) -> None:
        comparison.check_reference()
        self._note_states(comparison, judged=False)
        if not comparison.hooks_have_an_effect():
            self._refuse(comparison, HookState.NEVER_FIRES)
            raise Mistake(
                "the hooks change nothing in eager mode, so their loss could not show; "
                "check that they fire, and have add_hooks return the list that they append to"
            )
        subject = comparison.reference
        if comparison.has_subject:
            subject = comparison.program.run(like=comparison.reference)
            if not comparison.agrees(subject, comparison.reference):
                self._rule_out_the_model(comparison, subject)
            if subject.invalid:
                self.trial.invalid += subject.invalid
                return
            comparison.check_casting(subject)
            comparison.judge_each_hook(subject)
        self._note_states(comparison, judged=True)
        self._refuse(comparison, HookState.NEVER_FIRES)
        self._report(comparison, subject)

    def _rule_out_the_model(self, comparison: Comparison, subject: Run) -> None:
        """Raise Mistake if no hook is to blame for what went wrong."""
        place = f"in {self.mode} mode"
        if comparison.program.condition.name:
            place += f" under {comparison.program.condition.name}"
        opening = f"{place} the model goes wrong without any hook, so the case says nothing about hooks"
        bare, reference = comparison.without_hooks()
        if bare.error:
            self._note_gap(bare.error)
            first_line = str(bare.error).strip().partition("\n")[0]
            raise Mistake(
                f"{opening} ({type(bare.error).__name__}: {first_line}); leave it out, as with @not_in"
            ) from bare.error
        if bare.invalid:
            raise Mistake(f"{opening} ({bare.invalid[0]}); leave the mode out with @not_in")
        if mismatches := bare.mismatches(reference, comparison.closeness):
            raise Mistake(f"{opening} ({'; '.join(mismatches.values())}); switch dropout off, or raise rtol and atol")
        if comparison.may_be_rounding(subject, bare, reference):
            mismatches = subject.mismatches(comparison.reference, comparison.closeness)
            raise Mistake(
                f"{place} the results differ by little more than rounding does without any hook, so the case says "
                f"nothing about hooks ({'; '.join(mismatches.values())}); raise rtol and atol"
            )

    def _report(self, comparison: Comparison, subject: Run) -> None:
        mismatches = subject.mismatches(comparison.reference, comparison.closeness)
        blamed = [each for each in comparison.findings() if each.state not in (HookState.SAME, *_ADVICE)]
        if blamed:
            names = defaultdict(list)
            for finding in blamed:
                names[finding.state.value].append(finding.hook.name)
            observed = {state: _listed(each) for state, each in names.items()}
            summary = self._account(comparison, blamed)
            self._add(self._label("hooks", comparison), observed, _SAME, right=False, summary=summary)
        elif not mismatches and not subject.error:
            self._refuse(comparison, HookState.NOT_JUDGED)
        if subject.error:
            raise subject.error
        for label in dict.fromkeys(label for call in comparison.reference.calls for label in call.arrays):
            if label in mismatches:
                self._add(self._label(label, comparison), "differs", _SAME, right=False, summary=mismatches[label])
            else:
                self._add(self._label(label, comparison), _SAME, _SAME, right=True)

    def _refuse(self, comparison: Comparison, state: HookState) -> None:
        """Make the case an error if a hook is in this state."""
        if findings := [each for each in comparison.findings() if each.state is state]:
            self.trial.mistakes.append(self._account(comparison, findings))

    def _account(self, comparison: Comparison, findings: list[Finding]) -> str:
        """A line for each state and cause."""
        condition = comparison.program.condition
        names = defaultdict(list)
        for finding in findings:
            cause = known_cause(finding, self.adapter, self.mode, condition.name)
            names[finding.state, cause or _ADVICE.get(finding.state) or condition.advice].append(finding.hook.name)
        return "\n".join(f"{state.value}: {_listed(each)}. {cause}".strip() for (state, cause), each in names.items())

    def _note_states(self, comparison: Comparison, *, judged: bool) -> None:
        for finding in comparison.findings():
            state = finding.state
            if state is HookState.SAME and not judged:
                state = HookState.NOT_JUDGED
            self.trial.hooks[self._label(finding.hook.name, comparison)] = state.value

    def _label(self, text: str, comparison: Comparison) -> str:
        """A case may make several comparisons."""
        if comparison.program.condition.name:
            text += f" under {comparison.program.condition.name}"
        if self._comparisons > 1:
            text += f" (comparison {self._comparisons})"
        return text


def _check_arguments(adapter: Adapter, build: Any, add_hooks: Any, loss: Any, gradients: bool) -> None:
    if not callable(build) or isinstance(build, adapter.module_type):
        raise Mistake(f"`build` is a {type(build).__name__}; give a function that makes a new model")
    if add_hooks is not None and not callable(add_hooks):
        raise Mistake(f"`add_hooks` is a {type(add_hooks).__name__}; give a function of the model, or None")
    if loss is not None and not (callable(loss) and gradients):
        raise Mistake("`loss` must be a function of the model's output, and needs gradients=True")


def _listed(names: list[str]) -> str:
    if len(names) <= _MOST_NAMES:
        return ", ".join(names)
    return f"{', '.join(names[:_MOST_NAMES])} and {len(names) - _MOST_NAMES} more"
