"""The record of one run of a case, before any expectation is consulted."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hookmatrix_cell.protocol.hook_table import HookState
from hookmatrix_cell.protocol.outcomes import UNSUPPORTED, Kind
from hookmatrix_cell.verdicts.departure import Departure, pattern_for

# Not as part of a path or a name: any warning may quote this package's files or a case's function.
_HOOK_AS_A_WORD = re.compile(r"(?<![\w/.])hooks?(?![\w/]|\.\w)", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Check:
    label: str
    expected: Any
    observed: Any
    right: bool
    summary: str | None = None
    """What is wrong, if the values are too many to read."""


@dataclass(kw_only=True)
class Trial:
    checks: list[Check] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    invalid: list[str] = field(default_factory=list)
    """Why the run says nothing of this device or mode. No entry can excuse it."""
    mistakes: list[str] = field(default_factory=list)
    """What is wrong with the case itself, or with the adapter."""
    features: list[str] = field(default_factory=list)
    """The features that the run used through `fw`."""
    calls: list[str] = field(default_factory=list)
    """If the run went wrong, the calls that it made and the code behind them."""
    hooks: dict[str, str] = field(default_factory=dict)
    """What a comparison with eager mode says of each hook, by its name."""
    mode_proven: bool = False
    ran_outside_mode: bool = False
    """Whether a model ran in a way that the mode allows but does not cover, such as a CUDA graph's warm-up."""
    exception: str | None = None
    message: str | None = None
    raised_by_framework: bool = False
    """False for what may be an error in the case's own code, such as a look into an empty list of calls."""
    traceback: str | None = None
    missing: str | None = None
    signal: str | None = None
    skipped: str | None = None
    departure_without_hooks: Departure | None = None
    """For a case that first runs its own program without hooks: how that went wrong."""
    ended_at: float | None = None
    """By the machine's monotonic clock. None while the run goes on."""
    on_progress: Callable[[Trial], None] | None = None

    @property
    def cut_short(self) -> bool:
        return bool(self.exception or self.missing or self.signal or self.skipped)

    def add(self, check: Check) -> None:
        if any(check.label == earlier.label for earlier in self.checks):
            self.mistakes.append(f'two checks have the label "{check.label}"; give each its own')
        self.checks.append(check)
        self.save()

    def save(self) -> None:
        if self.on_progress:
            self.on_progress(self)

    @classmethod
    def of_ranks(cls, trials: Mapping[int, Trial]) -> Trial:
        """One trial with every rank's checks. Its ending is that of the rank that failed first."""
        cause = _first_to_fail(trials)
        merged = dataclasses.replace(trials[cause], checks=[], warnings=[], invalid=[], mistakes=[], features=[])
        # The checks of the cause come last, so that the last check is the place of the ending.
        for rank in sorted(trials, key=lambda rank: (rank == cause, rank)):
            trial = trials[rank]
            merged.checks += [dataclasses.replace(check, label=f"rank {rank}: {check.label}") for check in trial.checks]
            merged.warnings += trial.warnings
            merged.invalid += trial.invalid
            merged.mistakes += trial.mistakes
            merged.features += trial.features
            merged.hooks = merged.hooks | {
                name: state for name, state in trial.hooks.items() if state != HookState.SAME
            }
            merged.skipped = merged.skipped or trial.skipped
            merged.traceback = merged.traceback or trial.traceback
        return merged

    def departure(self) -> Departure | None:
        wrong = self._wrong_values()
        if self.signal:
            return self.crash()
        if self.missing:
            return Departure(kind=UNSUPPORTED, observed=wrong, missing=self.missing)
        if self.exception:
            return Departure(
                kind=Kind.RAISES.value,
                observed=wrong,
                exception=self.exception,
                message=self.message,
                after=self._last_label(),
            )
        if not wrong:
            return None
        about_hooks = [text for text in self.warnings if _HOOK_AS_A_WORD.search(text)]
        if about_hooks:
            return Departure(kind=Kind.WARNS.value, observed=wrong, warning="\n".join(about_hooks))
        return Departure(kind=Kind.SILENT.value, observed=wrong)

    def crash(self) -> Departure:
        """The departure of a process that died at this point."""
        wrong = self._wrong_values()
        return Departure(kind=Kind.CRASHES.value, observed=wrong, signal=self.signal, after=self._last_label())

    def _wrong_values(self) -> dict[str, Any]:
        return {check.label: check.observed for check in self.checks if not check.right}

    def _last_label(self) -> str | None:
        return self.checks[-1].label if self.checks else None


def _first_to_fail(trials: Mapping[int, Trial]) -> int:
    """The other rank may then fail too, but only because it has lost its partner."""
    dead = [rank for rank, trial in trials.items() if trial.signal]
    raised = [rank for rank, trial in trials.items() if trial.exception or trial.missing]
    if dead or not raised:
        return max(dead or trials)

    def error_of(rank: int) -> tuple[str | None, str]:
        return trials[rank].exception, pattern_for(trials[rank].message or "")

    first = min(raised, key=lambda rank: trials[rank].ended_at or math.inf)
    # Ranks that fail alike do so in either order, and the verdict must not depend on it.
    return max(rank for rank in raised if error_of(rank) == error_of(first))
