"""Every fatal error, and the exit code that it stands for. A message gives the cause and the next step."""

from __future__ import annotations

import difflib
import enum
from collections.abc import Iterable


class ExitCode(enum.IntEnum):
    OK = 0
    UNEXPECTED = 1
    USAGE = 2
    COULD_NOT_RUN = 3
    INTERRUPTED = 130


class HookmatrixError(Exception):
    exit_code = ExitCode.COULD_NOT_RUN


class UsageError(HookmatrixError):
    """A bad argument, setting or input file."""

    exit_code = ExitCode.USAGE


class OutputError(HookmatrixError):
    """A result could not be written."""


class CellError(HookmatrixError):
    """One cell could not be built or run. The others go on."""


class UnavailableError(CellError):
    """This machine lacks the cell's device or platform."""


class InterruptError(HookmatrixError):
    exit_code = ExitCode.INTERRUPTED

    def __init__(self) -> None:
        super().__init__("interrupted")


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known ones, or else all of them."""
    known = list(known)
    nearest = difflib.get_close_matches(word, known, n=3, cutoff=0.7)
    if nearest:
        return "did you mean " + " or ".join(f'"{name}"' for name in nearest) + "?"
    shown = ", ".join(known[:30]) + (", ..." if len(known) > 30 else "")
    return f"choose from {shown}" if known else "there is none to choose from"
