"""The known cause of what became of a hook."""

from __future__ import annotations

import re
from typing import Any

from hookmatrix_cell.frameworks.base.adapter import Adapter
from hookmatrix_cell.frameworks.base.symptoms import Symptom
from hookmatrix_cell.harness.comparing.comparison import Finding
from hookmatrix_cell.protocol import shipped_causes


def known_cause(finding: Finding, adapter: Adapter, mode: str, under: str) -> str | None:
    """Its name, its summary and its workaround."""
    causes = shipped_causes.causes(adapter.spec.name)
    modes = set(adapter.spec.lineage(mode))
    for symptom in adapter.symptoms:
        if symptom.cause in causes and _has_symptom(finding, symptom, modes, under):
            return _worded("Known cause", causes[symptom.cause])
    for entry in shipped_causes.entries(adapter.spec.name):
        if "cause" in entry and finding.error and _is_recorded_in(finding.error, entry, modes):
            return _worded("A known cause of this error", causes[entry["cause"]])
    return None


def _has_symptom(finding: Finding, symptom: Symptom, modes: set[str], under: str) -> bool:
    hook = finding.hook
    changed_later = hook.step > 0 or hook.removed_before is not None
    return all(
        (
            finding.state in symptom.states,
            not symptom.modes or modes & set(symptom.modes),
            not symptom.under or under == symptom.under,
            not symptom.kinds or hook.kind in symptom.kinds,
            not symptom.place or re.fullmatch(symptom.place, hook.place),
            not symptom.message or re.search(symptom.message, str(finding.error)),
            not symptom.changed_later or changed_later,
            not symptom.has_options or hook.has_options,
            not symptom.has_successor or hook.has_successor,
            not symptom.only_in_record or finding.only_in_record,
        )
    )


def _is_recorded_in(error: Exception, entry: dict[str, Any], modes: set[str]) -> bool:
    if not modes & set(entry.get("modes", modes)):
        return False
    return entry.get("exception") == type(error).__name__ and bool(re.search(entry["message"], str(error)))


def _worded(heading: str, cause: dict[str, Any]) -> str:
    text = f"{heading}, {cause['name']}: {cause['summary']}"
    if "workaround" in cause:
        return f"{text} Workaround: {cause['workaround']}"
    return f"{text} No workaround is known."
