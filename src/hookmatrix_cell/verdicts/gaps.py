"""A gap: something that the device or the framework cannot do, with or without hooks."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from hookmatrix_cell.protocol.expectations import CONTROL, WITHOUT_HOOKS, Entry
from hookmatrix_cell.protocol.outcomes import Kind, Outcome, Verdict, with_one_memory_signal
from hookmatrix_cell.verdicts import expectations, judging
from hookmatrix_cell.verdicts.departure import Departure, pattern_for, same
from hookmatrix_cell.verdicts.trial import Trial


def suspected(trial: Trial, entry: Entry | None, *, raises_without_hooks: bool) -> Departure | None:
    """The departure, if a gap could explain all that went wrong. `entry` is the case's own."""
    if trial.invalid:
        return None
    if trial.departure_without_hooks:
        return trial.departure_without_hooks
    departure = trial.departure()
    if departure is None or trial.mistakes or departure.kind not in {Kind.RAISES, Kind.CRASHES}:
        return None

    # A later gap takes back no wrong value.
    recorded = entry.observed if entry else {}
    for label, value in departure.observed.items():
        if label not in recorded or not same(recorded[label], value):
            return None

    # A hook that does nothing looks like no hook. So an error that the lack of a hook can cause proves nothing.
    if departure.kind == Kind.RAISES and not trial.raised_by_framework:
        return None
    if raises_without_hooks and departure.exception != NotImplementedError.__name__:
        return None
    return departure


def breaks_alike(seen: Departure, trial: Trial) -> bool:
    """Whether the trial has the same error or signal, or else the same wrong values."""
    other = trial.departure()
    if other is None or trial.invalid or trial.mistakes:
        return False
    if seen.signal:
        return with_one_memory_signal(seen.signal) == with_one_memory_signal(other.signal or "")
    if seen.exception:
        return seen.exception == other.exception and pattern_for(seen.message or "") == pattern_for(other.message or "")
    return not trial.cut_short and same(dict(seen.observed), dict(other.observed))


def is_confirmed(seen: Departure, without_hooks: Trial) -> bool:
    """Whether the run without hooks broke in the same way, and after the same check."""
    other = without_hooks.departure()
    return other is not None and other.after == seen.after and breaks_alike(seen, without_hooks)


def judge(own: Verdict, seen: Departure, entries: Sequence[Entry], mode: str) -> Verdict:
    """The verdict of a case with a confirmed gap. The reason names no case, so that one gap reads the same in all."""
    observation = seen.observation() | {CONTROL: {"feature": WITHOUT_HOOKS, "mode": mode}}
    gap = dataclasses.replace(own, kind=None, failed_control=WITHOUT_HOOKS, observation=observation)
    if seen.exception or seen.signal:
        # Each case meets the gap at a place of its own.
        seen = dataclasses.replace(seen, after=None, observed={})
    for entry in entries:
        if expectations.mismatch(entry, seen) is None:
            return judging.as_unsupported(gap, entry)
    reason = (
        f"{_symptom(seen)}\nThe same happens in a clean process without the case's hooks, so no hook is to blame. "
        f'Mend it, or record it in one entry with features = ["{WITHOUT_HOOKS}"].'
    )
    return dataclasses.replace(gap, outcome=Outcome.ERROR, reason=reason)


def _symptom(seen: Departure) -> str:
    if seen.signal:
        return f"the process died of {seen.signal}"
    if seen.exception:
        first_line = (seen.message or "").strip().partition("\n")[0]
        return f"raised {seen.exception}: {first_line[:300]}"
    return f"wrong values: {dict(seen.observed)}"
