"""The life of one case: run its controls, find its expectation, run it, judge it, and if it is red, look again."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import pytest

from hookmatrix_cell.features import Feature
from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.frameworks.base.adapter import Adapter
from hookmatrix_cell.plugin import collection, execution, scripts
from hookmatrix_cell.plugin.children import ChildError, Children, ChildTimeout, Request
from hookmatrix_cell.plugin.execution import Conditions
from hookmatrix_cell.plugin.ranks import Ranks
from hookmatrix_cell.protocol.expectations import (
    FROM_USER_FILE,
    WITHOUT_HOOKS,
    Entry,
    ExpectationError,
    ExpectationFile,
)
from hookmatrix_cell.protocol.job import DEADLY_CONTROLS, RUN_ONCE, SECOND_RUNS, label
from hookmatrix_cell.protocol.modes import EAGER
from hookmatrix_cell.protocol.outcomes import NO_SECOND_CARD, Identity, Kind, Outcome, Verdict
from hookmatrix_cell.protocol.stack import Stack
from hookmatrix_cell.verdicts import gaps, judging
from hookmatrix_cell.verdicts.departure import Departure
from hookmatrix_cell.verdicts.expectations import Situation, cause_record, find, find_all
from hookmatrix_cell.verdicts.repeating import is_repeat
from hookmatrix_cell.verdicts.trial import Trial

CARD_COUNT = "HOOKMATRIX_CARD_COUNT"
_FIRST_VERDICT = pytest.StashKey[Verdict]()
"""Set while a red case runs once more."""


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    details: str | None = None
    """The traceback or last output that goes with the verdict."""
    yields_to_an_entry: bool = False
    """For a failed control: whether an exact entry for the case itself still holds."""


@dataclass(frozen=True, kw_only=True)
class CaseRunner:
    stack: Stack
    own: Sequence[ExpectationFile]
    user_files: Sequence[ExpectationFile]
    ranks: Ranks
    ranks_without_hooks: Ranks
    children: Children
    control_trials: dict[tuple[str, str, bool], Trial] = field(default_factory=dict)
    """By feature, mode and whether it is the second run. Cases share a control's runs."""
    _trials_without_hooks: dict[tuple[str, str], Trial] = field(default_factory=dict)
    """By node id and mode."""

    @property
    def adapter(self) -> Adapter:
        return loading.load(self.stack)

    def decide_beforehand(self, item: pytest.Function, identity: Identity) -> Decision | None:
        """The decision, if the case is not to run at all."""
        mode = identity.mode or EAGER
        try:
            if collection.runs_on_ranks(item):
                reason = self._too_few_cards()
                if reason:
                    return Decision(Verdict(outcome=Outcome.SKIPPED, reason=reason))
            blocked = self._first_blocking(item, self._declared_features(item, mode), mode)
            if blocked and blocked.yields_to_an_entry and self._entry(identity.id, mode):
                return None  # the case's own entry may yet account for it
        except (ExpectationError, ChildError, ChildTimeout) as error:
            return _of_error(error)
        return blocked and self._with_cause_record(blocked)

    def decide(self, item: pytest.Function, identity: Identity) -> Decision:
        """Run a case whose fixtures are set up."""
        decision = self._decide_and_repeat(item, identity)
        return self._with_script(item, identity, decision)

    def _decide_and_repeat(self, item: pytest.Function, identity: Identity) -> Decision:
        """A red case runs once more, and stays red whatever that shows."""
        _announce(item, judging.if_crashed(Trial()))
        first = self._decide_once(item, identity, afresh=False)
        if not first.verdict.outcome.unexpected or first.verdict.repeated is not None:
            return first
        if not _may_run_again(item) or _took_a_worker_down(identity.id, identity.mode):
            return first

        item.stash[_FIRST_VERDICT] = dataclasses.replace(first.verdict, repeated=False, traceback=first.details)
        _announce(item, item.stash[_FIRST_VERDICT])
        item.ihook.pytest_hookmatrix_rerun()
        try:
            repeated = is_repeat(first.verdict, self._decide_once(item, identity, afresh=True).verdict)
        except (Exception, pytest.skip.Exception, pytest.fail.Exception):
            repeated = False  # a fixture did not let the case run again
        finally:
            del item.stash[_FIRST_VERDICT]
        return Decision(dataclasses.replace(first.verdict, repeated=repeated), first.details)

    def _decide_once(self, item: pytest.Function, identity: Identity, *, afresh: bool) -> Decision:
        mode = identity.mode or EAGER
        try:
            decision = self._try(item, identity.id, mode, afresh=afresh)
            if decision.verdict.outcome is Outcome.DIFFERS and mode != EAGER:
                eager = self._try(item, identity.id, EAGER, afresh=True)
                verdict = judging.with_eager_verdict(decision.verdict, eager.verdict)
                decision = Decision(verdict, eager.details)
        except (ExpectationError, ChildError, ChildTimeout) as error:
            return _of_error(error)
        return self._with_cause_record(decision)

    def _with_script(self, item: pytest.Function, identity: Identity, decision: Decision) -> Decision:
        """Not for a case that has an entry: its script might show the recorded difference, and not the new one."""
        mode = identity.mode or EAGER
        if decision.verdict.outcome not in {Outcome.FAIL, Outcome.CRASH} or self._entry(identity.id, mode):
            return decision
        script = scripts.script_for(item, mode, decision.verdict, self.stack)
        return Decision(dataclasses.replace(decision.verdict, case_script=script), decision.details)

    def conditions(self, item: pytest.Item, mode: str) -> Conditions:
        """For a run in this process."""
        return Conditions(mode=mode, on_progress=lambda trial: _announce(item, judging.if_crashed(trial)))

    # Cases

    def _try(self, item: pytest.Function, case: str, mode: str, *, afresh: bool) -> Decision:
        entry = self._entry(case, mode)
        expects_crash = entry is not None and entry.kind == Kind.CRASHES
        run_elsewhere = self._elsewhere(item, mode, on_ranks=collection.runs_on_ranks(item), may_crash=expects_crash)
        if run_elsewhere is None and _took_a_worker_down(case, mode):
            run_elsewhere = self.children.run_alone
        if run_elsewhere:
            item.stash[execution.RUN].close()
            trial = run_elsewhere(Request(nodeid=item.nodeid, mode=mode))
        elif afresh:
            trial = execution.run_case_afresh(item, self.conditions(item, mode))
        else:
            trial = execution.run_case(item)
        verdict = self._noting_user_files(judging.judge(trial, entry, mode), self._situation(case, mode))
        if trial.mistakes and not trial.departure_without_hooks:
            return Decision(verdict, trial.traceback)

        used = [collection.feature_named(name, item) for name in trial.features]
        blocked = self._first_blocking(item, [*self._declared_features(item, mode), *used], mode)
        as_recorded = verdict.outcome in {Outcome.DIFFERS, Outcome.UNSUPPORTED}
        if blocked is None and verdict.outcome.unexpected and _may_run_again(item):
            blocked = self._blaming_a_gap(item, trial, verdict, entry, mode)
        if blocked is None or (as_recorded and blocked.yields_to_an_entry):
            return Decision(verdict, trial.traceback)
        if trial.invalid and not blocked.verdict.outcome.unexpected:
            return Decision(verdict, trial.traceback)
        return blocked

    def _elsewhere(
        self, item: pytest.Item, mode: str, *, on_ranks: bool, may_crash: bool
    ) -> Callable[[Request], Trial] | None:
        """What makes the run in another process, or None if this process will do."""
        if on_ranks:
            return self.ranks.run
        if may_crash:
            return functools.partial(self.children.run_to_crash, file=item.path)
        if item.config.getoption("usepdb", False):
            return None
        if self._needs_new_process(item, mode):
            return self.children.run_alone
        if self.adapter.is_spoilt:
            return self.children.run_in_successor
        return None

    def _needs_new_process(self, item: pytest.Item, mode: str) -> bool:
        return self.adapter.spec.mode(mode).needs_new_process or bool(item.get_closest_marker("in_a_new_process"))

    def _too_few_cards(self) -> str | None:
        if self.stack.computes_on == "cpu":
            return None
        count = int(os.environ.get(CARD_COUNT) or self.adapter.card_count())
        if count >= 2:
            return None
        return NO_SECOND_CARD

    # Gaps

    def _blaming_a_gap(
        self, item: pytest.Function, trial: Trial, verdict: Verdict, entry: Entry | None, mode: str
    ) -> Decision | None:
        """What becomes of a red case that breaks in the same way without hooks, or None if it does not."""
        marked = item.get_closest_marker("raises_without_hooks") is not None
        seen = gaps.suspected(trial, entry, raises_without_hooks=marked)
        if seen is None:
            return None
        if self._breaks_without_hooks(item, seen, mode):
            situation = self._situation(WITHOUT_HOOKS, mode, of_feature=True)
            verdict = gaps.judge(verdict, seen, find_all([*self.own, *self.user_files], situation), mode)
            return Decision(self._noting_user_files(verdict, situation), trial.traceback)
        if seen.exception:
            for feature in collection.hook_operations():
                if gaps.breaks_alike(seen, self._control_trial(item, feature, EAGER, None)):
                    return self._judge_control(item, feature, EAGER, ())
        return None

    def _breaks_without_hooks(self, item: pytest.Function, seen: Departure, mode: str) -> bool:
        if not gaps.is_confirmed(seen, self._trial_without_hooks(item, mode)):
            return False
        # Only an eager run can show that the case registers no hook behind the back of `fw`.
        return not self._trial_without_hooks(item, EAGER).invalid

    def _trial_without_hooks(self, item: pytest.Function, mode: str) -> Trial:
        key = item.nodeid, mode
        if key not in self._trials_without_hooks:
            run = self.children.run_in_successor
            if collection.runs_on_ranks(item):
                run = self.ranks_without_hooks.run
            elif self._needs_new_process(item, mode):
                run = self.children.run_alone
            item.ihook.pytest_hookmatrix_rerun()
            try:
                self._trials_without_hooks[key] = run(Request(nodeid=item.nodeid, mode=mode, with_hooks=False))
            except (ChildError, ChildTimeout) as error:
                self._trials_without_hooks[key] = Trial(invalid=[str(error)])
        return self._trials_without_hooks[key]

    # Controls

    def _declared_features(self, item: pytest.Item, mode: str) -> list[Feature]:
        return collection.declared_features(item, loading.spec_of(self.stack), mode)

    def _first_blocking(
        self, item: pytest.Item, features: Iterable[Feature], mode: str, dependants: Sequence[str] = ()
    ) -> Decision | None:
        """What becomes of a case that leans on these features, or None if all of them work."""
        for feature in features:
            if decision := self._judge_control(item, feature, mode, dependants):
                return decision
        return None

    def _judge_control(
        self, item: pytest.Item, feature: Feature, case_mode: str, dependants: Sequence[str]
    ) -> Decision | None:
        mode = case_mode if feature.in_each_mode else EAGER
        situation = self._situation(feature.name, mode, of_feature=True)
        entry = find([*self.own, *self.user_files], situation)
        trial = self._control_trial(item, feature, mode, entry)
        if entry and entry.disclaimed and not judging.only_raises(trial):
            entry = None
        verdict = judging.judge_control(feature, trial, entry, mode)
        if verdict is None:
            return None

        # The cause may lie deeper, in a feature that the control itself leans on.
        dependants = [*dependants, feature.name]
        used = [collection.feature_named(name, item) for name in trial.features if name not in dependants]
        if entry is None and feature in collection.mode_features(loading.spec_of(self.stack), mode):
            if not trial.invalid and self._first_blocking(item, used, EAGER, dependants):
                return None  # the mode is not the cause, and the case may not use the feature that is
        elif entry is None:
            deeper = self._first_blocking(item, used, mode, dependants)
            if deeper and (deeper.verdict.outcome.unexpected or not trial.invalid):
                return dataclasses.replace(deeper, yields_to_an_entry=deeper.yields_to_an_entry and not trial.invalid)
        if verdict.outcome.unexpected and _may_run_again(item):
            again = self._control_trial(item, feature, mode, entry, again=True)
            second = judging.judge_control(feature, again, entry, mode)
            verdict = dataclasses.replace(verdict, repeated=second is not None and is_repeat(verdict, second))
        details = "\n".join(filter(None, [f"The control, in {mode} mode:", judging.account(trial), trial.traceback]))
        yields = verdict.outcome is Outcome.ERROR and not trial.invalid
        return Decision(self._noting_user_files(verdict, situation), details, yields_to_an_entry=yields)

    def _control_trial(
        self, item: pytest.Item, feature: Feature, mode: str, entry: Entry | None, *, again: bool = False
    ) -> Trial:
        key = feature.name, mode, again
        if key not in self.control_trials:
            if again:
                item.ihook.pytest_hookmatrix_rerun()
            try:
                self.control_trials[key] = self._run_control(item, feature, mode, entry)
            except (ChildError, ChildTimeout) as error:
                # Ranks that cannot meet are a feature that fails. Any other child that fails has run nothing.
                failed = Trial(exception=type(error).__name__, message=str(error))
                self.control_trials[key] = failed if feature.on_ranks else Trial(invalid=[str(error)])
        return self.control_trials[key]

    def _run_control(self, item: pytest.Item, feature: Feature, mode: str, entry: Entry | None) -> Trial:
        # Otherwise each case that leans on such a control would cost a new worker.
        is_deadly = feature.name in os.environ.get(DEADLY_CONTROLS, "").split()
        may_crash = is_deadly or (entry is not None and entry.kind == Kind.CRASHES)
        run_elsewhere = self._elsewhere(item, mode, on_ranks=feature.on_ranks, may_crash=may_crash)
        if run_elsewhere:
            return run_elsewhere(Request(nodeid=item.nodeid, mode=mode, control=feature.name))

        def announce(trial: Trial) -> None:
            _announce(item, judging.if_control_crashed(feature, trial, mode))

        return execution.run_control(feature, self.adapter, Conditions(mode=mode, on_progress=announce))

    # Expectations

    def _entry(self, case: str, mode: str) -> Entry | None:
        return find([*self.own, *self.user_files], self._situation(case, mode))

    def _with_cause_record(self, decision: Decision) -> Decision:
        if decision.verdict.cause is None:
            return decision
        record = cause_record([*self.own, *self.user_files], decision.verdict.cause)
        return Decision(dataclasses.replace(decision.verdict, cause_record=record), decision.details)

    def _situation(self, name: str, mode: str, *, of_feature: bool = False) -> Situation:
        version_of = functools.partial(loading.version_of, self.stack)
        return Situation.on(self.stack, name, mode, version_of, of_feature=of_feature)

    def _noting_user_files(self, verdict: Verdict, situation: Situation) -> Verdict:
        scopes = [scope for file in self.user_files for scope in file.scopes]
        if any(each.is_in(scope) for each in situation.with_inherited() for scope in scopes):
            return dataclasses.replace(verdict, observation=(verdict.observation or {}) | {FROM_USER_FILE: True})
        return verdict


def _announce(item: pytest.Item, verdict: Verdict) -> None:
    """Say which verdict stands if this process dies now. During a second run, that is the first run's."""
    item.ihook.pytest_hookmatrix_if_crashed(verdict=item.stash.get(_FIRST_VERDICT, verdict))


def _may_run_again(item: pytest.Item) -> bool:
    return RUN_ONCE not in os.environ and not item.config.getoption("usepdb", False)


def _took_a_worker_down(case: str, mode: str | None) -> bool:
    """If so, this is already its second run, and the supervisor compares the two."""
    return label(case, mode) in json.loads(os.environ.get(SECOND_RUNS, "[]"))


def _of_error(error: Exception) -> Decision:
    outcome = Outcome.TIMEOUT if isinstance(error, ChildTimeout) else Outcome.ERROR
    return Decision(Verdict(outcome=outcome, reason=str(error)))
