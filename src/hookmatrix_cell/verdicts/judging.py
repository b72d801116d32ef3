"""From a trial and the expectation in force to a verdict."""

from __future__ import annotations

import dataclasses
from typing import Any

from hookmatrix_cell.adapters import EAGER
from hookmatrix_cell.protocol.expectations import Entry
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
    )

    def verdict(outcome: Outcome, reason: str | None, **fields: Any) -> Verdict:
        return dataclasses.replace(values, outcome=outcome, reason=reason, **fields)

    cut_short = trial.exception or trial.missing or trial.signal
    if trial.mistakes:
        return verdict(Outcome.ERROR, trial.mistakes[0])
    if not trial.checks and not cut_short:
        return verdict(Outcome.ERROR, "the case made no check; call fw.expect or fw.expect_error")
    if trial.invalid:
        return verdict(Outcome.FAIL, trial.invalid[0])
    if mode != EAGER and not trial.mode_proven and not cut_short:
        return verdict(Outcome.ERROR, f"the case ran no model in {mode} mode; call fw.forward or fw.backward")

    if departure is None:
        if entry is None:
            return values
        reason = f"the case passes, but {entry.scope.origin} expects otherwise: {entry.reason} Cancel or narrow it."
        return verdict(Outcome.FIXED, reason, link=entry.link)

    seen = {"kind": None if departure.kind == UNSUPPORTED else Kind(departure.kind)}
    seen_fields = {**seen, "observation": departure.observation()}
    if entry is None:
        return verdict(Outcome.FAIL, _account(trial, departure), **seen_fields)
    mismatch = expectations.mismatch(entry, departure)
    if mismatch:
        reason = f"{_account(trial, departure)}\nThat is not what {entry.scope.origin} expects: {mismatch}"
        return verdict(Outcome.FAIL, reason, **seen_fields)
    outcome = Outcome.UNSUPPORTED if departure.kind == UNSUPPORTED else Outcome.DIFFERS
    return verdict(outcome, entry.reason, link=entry.link, intended=entry.intended, **seen_fields)


def with_eager_control(verdict: Verdict, eager: Verdict) -> Verdict:
    """A departure is a mode's own only if the same case behaves as expected in eager mode."""
    if eager.outcome in {Outcome.PASS, Outcome.DIFFERS, Outcome.FIXED}:
        return verdict
    reason = f"departs as recorded, but that does not count while the case goes wrong in eager mode: {eager.reason}"
    return dataclasses.replace(verdict, outcome=Outcome.FAIL, reason=reason, link=None, intended=None)


def _ending(trial: Trial) -> dict[str, str]:
    if trial.signal:
        return {"(died)": trial.signal}
    if trial.missing:
        return {"(missing)": trial.missing}
    if trial.exception:
        first_line = (trial.message or "").strip().partition("\n")[0]
        return {"(raised)": f"{trial.exception}: {first_line[:300]}"}
    return {}


def _account(trial: Trial, departure: Departure) -> str:
    lines = [
        f"{check.label}: expected {check.expected}, observed {check.observed}"
        for check in trial.checks
        if not check.right
    ]
    if departure.missing:
        lines.append(f"the framework has no {departure.missing}")
    elif departure.signal:
        lines.append(f"the process died of {departure.signal}")
    elif departure.exception:
        lines.append(f"raised {_ending(trial)['(raised)']}")
    elif departure.warning:
        lines.append(f"warned: {departure.warning.splitlines()[0]}")
    return "\n".join(lines)
