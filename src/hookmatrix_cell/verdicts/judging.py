"""From a trial and the expectation in force to a verdict."""

from __future__ import annotations

import dataclasses
from typing import Any

from hookmatrix_cell.features import Feature
from hookmatrix_cell.protocol.expectations import CONTROL, DISCLAIMED, Entry
from hookmatrix_cell.protocol.modes import EAGER
from hookmatrix_cell.protocol.outcomes import UNSUPPORTED, Kind, Outcome, Verdict
from hookmatrix_cell.verdicts import expectations
from hookmatrix_cell.verdicts.departure import Departure
from hookmatrix_cell.verdicts.trial import Trial


def judge(trial: Trial, entry: Entry | None, mode: str) -> Verdict:
    departure = trial.departure()
    values = Verdict(
        outcome=Outcome.PASS,
        expected={check.label: check.expected for check in trial.checks},
        observed={check.label: check.observed for check in trial.checks} | _ending(trial),
        calls=trial.calls or None,
        hooks=trial.hooks or None,
    )

    def verdict(outcome: Outcome, reason: str | None, **fields: Any) -> Verdict:
        return dataclasses.replace(values, outcome=outcome, reason=reason, **fields)

    if trial.mistakes:
        return verdict(Outcome.ERROR, trial.mistakes[0])
    if trial.invalid:
        return verdict(Outcome.FAIL, trial.invalid[0])
    # A skip takes back nothing that went wrong before it.
    if trial.skipped and departure is None:
        return verdict(Outcome.SKIPPED, trial.skipped)
    if not trial.checks and not trial.cut_short:
        return verdict(Outcome.ERROR, "the case made no check; call fw.expect or fw.expect_error")
    if mode != EAGER and not trial.mode_proven and not trial.cut_short:
        if not trial.ran_outside_mode:
            return verdict(Outcome.ERROR, f"the case ran no model in {mode} mode; call fw.forward or fw.backward")
        if departure is None:
            return verdict(Outcome.SKIPPED, f"the case has no pass that the back end of {mode} mode runs")

    if departure is None:
        if entry is None:
            return values
        reason = f"the case passes, but {entry.scope.origin} expects otherwise: {entry.reason} Cancel or narrow it."
        return verdict(Outcome.FIXED, reason, link=entry.link)

    seen = {"kind": _kind_of(departure), "observation": departure.observation()}
    if entry is None:
        return verdict(Outcome.CRASH if trial.signal else Outcome.FAIL, account(trial), **seen)
    mismatch = expectations.mismatch(entry, departure)
    if mismatch:
        reason = f"{account(trial)}\nThat is not what {entry.scope.origin} expects: {mismatch}"
        return verdict(Outcome.FAIL, reason, **seen)
    recorded = {"link": entry.link, "intended": entry.intended, "cause": entry.cause}
    if departure.kind == UNSUPPORTED:
        return verdict(Outcome.UNSUPPORTED, entry.reason, **recorded, **seen)
    traceback = trial.traceback if trial.exception else None
    return verdict(Outcome.DIFFERS, entry.reason, traceback=traceback, **recorded, **seen)


def judge_control(feature: Feature, trial: Trial, entry: Entry | None, mode: str) -> Verdict | None:
    """The verdict of each case that leans on the feature, or None if the feature works and nothing says otherwise.

    The reason names neither the mode nor a value, so that one cause reads the same wherever it shows.
    """
    own = judge(trial, None, mode)
    has_nothing_to_compile = own.outcome is Outcome.SKIPPED and not trial.skipped
    if has_nothing_to_compile or (own.outcome is Outcome.PASS and entry is None):
        return None
    of_control = {CONTROL: {"feature": feature.name, "mode": mode}}
    if entry and own.outcome is Outcome.PASS:
        reason = f'"{feature.name}" works, but {entry.scope.origin} expects otherwise: {entry.reason} Cancel it.'
        return Verdict(outcome=Outcome.FIXED, reason=reason, link=entry.link, observation=of_control)

    failed = Verdict(
        outcome=Outcome.ERROR,
        failed_control=feature.name,
        expected=own.expected,
        observed=own.observed,
        observation=(own.observation or {}) | of_control,
    )
    if own.outcome is Outcome.ERROR:  # the control's or the adapter's own fault, which no entry can excuse
        return dataclasses.replace(failed, reason=f'the control of "{feature.name}" cannot run: {own.reason}')
    if trial.invalid:
        reason = f'"{feature.name}" did not run as asked, even without a hook: {own.reason}. No entry can excuse that.'
        return dataclasses.replace(failed, reason=reason, observation=None)
    if entry is None or (
        entry.kind and judge(trial, entry, mode).outcome not in {Outcome.DIFFERS, Outcome.UNSUPPORTED}
    ):
        return dataclasses.replace(failed, reason=_reason_for(feature))
    if entry.disclaimed:
        failed = dataclasses.replace(failed, observation=(failed.observation or {}) | {DISCLAIMED: True})
    return as_unsupported(failed, entry)


def only_raises(trial: Trial) -> bool:
    """Whether an exception or a missing API is all that went wrong. A vendor's disclaimer covers no more."""
    departure = trial.departure()
    return departure is not None and departure.kind in {Kind.RAISES, UNSUPPORTED} and not departure.observed


def as_unsupported(verdict: Verdict, entry: Entry) -> Verdict:
    return dataclasses.replace(
        verdict,
        outcome=Outcome.UNSUPPORTED,
        reason=entry.reason,
        link=entry.link,
        intended=entry.intended,
        cause=entry.cause,
    )


def with_eager_verdict(verdict: Verdict, eager: Verdict) -> Verdict:
    """A departure is a mode's own only if the same case behaves as expected in eager mode."""
    if eager.outcome in {Outcome.PASS, Outcome.DIFFERS, Outcome.FIXED}:
        return verdict
    if eager.failed_control or eager.outcome is Outcome.ERROR:
        return eager
    if eager.outcome is Outcome.UNSUPPORTED:
        return verdict
    reason = f"departs as recorded, but that does not count while the case goes wrong in eager mode: {eager.reason}"
    return dataclasses.replace(verdict, outcome=Outcome.FAIL, reason=reason, link=None, intended=None, cause=None)


def if_crashed(trial: Trial) -> Verdict:
    """The verdict of a case whose process dies at this point."""
    return Verdict(outcome=Outcome.CRASH, kind=Kind.CRASHES, observation=trial.crash().observation())


def if_control_crashed(feature: Feature, trial: Trial, mode: str) -> Verdict:
    """The verdict of a case whose process dies at this point of a control."""
    if trial.ended_at is not None:
        return if_crashed(Trial())
    observation = trial.crash().observation() | {CONTROL: {"feature": feature.name, "mode": mode}}
    return Verdict(
        outcome=Outcome.ERROR, failed_control=feature.name, reason=_reason_for(feature), observation=observation
    )


def account(trial: Trial) -> str:
    """What went wrong, a line for each thing."""
    lines = [*trial.mistakes[:1], *trial.invalid[:1]]
    for check in trial.checks:
        if not check.right:
            values = check.summary or f"expected {check.expected}, observed {check.observed}"
            lines.append(f"{check.label}: {values}")
    departure = trial.departure()
    if trial.signal:
        lines.append(f"the process died of {trial.signal}")
    elif trial.missing:
        lines.append(f"the framework has no {trial.missing}")
    elif trial.exception:
        lines.append(f"raised {_ending(trial)['(raised)']}")
    elif trial.skipped:
        lines.append(f"then skipped: {trial.skipped}")
    elif departure and departure.warning:
        lines.append(f"warned: {departure.warning.splitlines()[0]}")
    return "\n".join(lines)


def _reason_for(feature: Feature) -> str:
    return (
        f'"{feature.name}" fails without any hook, so the case says nothing about hooks. '
        f"The control checks this: {feature.summary} "
        f'Mend it, or record it in one entry with features = ["{feature.name}"].'
    )


def _kind_of(departure: Departure) -> Kind | None:
    return None if departure.kind == UNSUPPORTED else Kind(departure.kind)


def _ending(trial: Trial) -> dict[str, str]:
    if trial.signal:
        return {"(died)": trial.signal}
    if trial.missing:
        return {"(missing)": trial.missing}
    if trial.exception:
        first_line = (trial.message or "").strip().partition("\n")[0]
        return {"(raised)": f"{trial.exception}: {first_line[:300]}"}
    return {}
