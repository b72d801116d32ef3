"""The pytest hooks that this plugin adds."""

from __future__ import annotations

from hookmatrix_cell.protocol.outcomes import Verdict


def pytest_hookmatrix_if_crashed(verdict: Verdict) -> None:
    """Called as a case or a control goes on, with the verdict that stands if the process dies before the next call.

    Its observation lacks only the `signal`. Whoever outlives the process can so tie the crash to its place.
    """


def pytest_hookmatrix_rerun() -> None:
    """Called before a case or a control runs again: once more as it was, or without hooks."""
