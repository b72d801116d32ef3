"""Ask before acting on what a results file names."""

from __future__ import annotations

import sys
from dataclasses import dataclass

from hookmatrix.reports.wording import printable


@dataclass(frozen=True)
class Consent:
    trusted: bool

    def given(self, question: str) -> bool:
        return self.trusted or ask(question)


def ask(question: str) -> bool:
    """No, where there is nobody to ask."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
