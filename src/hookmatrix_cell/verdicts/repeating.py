"""Whether a second run of a case went wrong as the first did."""

from __future__ import annotations

from typing import Any

from hookmatrix_cell.protocol.outcomes import Outcome, Verdict, with_one_memory_signal
from hookmatrix_cell.verdicts.departure import same

# Not the warning: a framework may give it only once in a process.
_COMPARED = ("missing", "signal", "exception", "message", "after", "observed")


def is_repeat(first: Verdict, second: Verdict) -> bool:
    if not second.outcome.unexpected and not second.failed_control:
        return False
    if _departure(first):
        return same(_departure(first), _departure(second))
    if first.outcome is Outcome.CRASH and "signal" in _departure(second):
        return True  # the first process exited by itself, so no signal is known
    return first.outcome is second.outcome


def _departure(verdict: Verdict) -> dict[str, Any]:
    departure = {key: value for key, value in (verdict.observation or {}).items() if key in _COMPARED}
    if "signal" in departure:
        departure["signal"] = with_one_memory_signal(departure["signal"])
    return departure
