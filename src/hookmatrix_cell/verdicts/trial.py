"""The record of one run of a case, before any expectation is consulted."""

from __future__ import annotations

import dataclasses
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hookmatrix_cell.protocol.outcomes import UNSUPPORTED, Kind
from hookmatrix_cell.verdicts.departure import Departure

# Not as part of a path or a name: any warning may quote this package's files or a case's function.
_HOOK_AS_A_WORD = re.compile(r"(?<![\w/.])hooks?(?![\w/]|\.\w)", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Check:
    label: str
    expected: Any
    observed: Any
    right: bool


@dataclass(kw_only=True)
class Trial:
    checks: list[Check] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    invalid: list[str] = field(default_factory=list)
    """Why the run says nothing of this device or mode. No expectation can excuse it."""
    mistakes: list[str] = field(default_factory=list)
    """What is wrong with the case itself."""
    mode_proven: bool = False
    exception: str | None = None
    message: str | None = None
    traceback: str | None = None
    missing: str | None = None
    signal: str | None = None
    finished: bool = False
    journal: str | None = None
    """A file that is kept up to date, for a process that may die."""

    def add(self, check: Check) -> None:
        if any(check.label == earlier.label for earlier in self.checks):
            self.mistakes.append(f'two checks have the label "{check.label}"; give each its own')
        self.checks.append(check)
        self.save()

    def save(self) -> None:
        if self.journal:
            Path(self.journal).write_text(json.dumps(dataclasses.asdict(self)), encoding="utf-8")

    @classmethod
    def load(cls, journal: Path) -> Trial:
        data = json.loads(journal.read_text(encoding="utf-8"))
        return cls(**data | {"checks": [Check(**check) for check in data["checks"]], "journal": None})

    def departure(self) -> Departure | None:
        wrong = {check.label: check.observed for check in self.checks if not check.right}
        if self.signal:
            return Departure(kind=Kind.CRASHES.value, observed=wrong, signal=self.signal)
        if self.missing:
            return Departure(kind=UNSUPPORTED, observed=wrong, missing=self.missing)
        if self.exception:
            after = self.checks[-1].label if self.checks else None
            return Departure(
                kind=Kind.RAISES.value, observed=wrong, exception=self.exception, message=self.message, after=after
            )
        if not wrong:
            return None
        about_hooks = [text for text in self.warnings if _HOOK_AS_A_WORD.search(text)]
        if about_hooks:
            return Departure(kind=Kind.WARNS.value, observed=wrong, warning="\n".join(about_hooks))
        return Departure(kind=Kind.SILENT.value, observed=wrong)
