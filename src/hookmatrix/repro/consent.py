"""Ask before acting on what a results file names."""

from __future__ import annotations

import sys
from dataclasses import dataclass

from hookmatrix.reports.terminal import for_terminal


@dataclass(frozen=True)
class Consent:
    trusted: bool

    def given(self, question: str) -> bool:
        return self.trusted or ask(question)


def ask(question: str) -> bool:
    """Return False without a terminal."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(f"{for_terminal(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
