"""End a nox run with its results, after nox's own summary."""

from __future__ import annotations

import atexit
import contextlib
import functools

from hookmatrix.errors import HookmatrixError
from hookmatrix.run.identity import RunId
from hookmatrix.sessions.invocation import in_users_folder
from hookmatrix.settings import Settings


@functools.cache  # once, however many sessions ask
def print_results_at_exit(run: RunId) -> None:
    atexit.register(_print_results, run)


def _print_results(run: RunId) -> None:
    from hookmatrix.reports.terminal import print_results
    from hookmatrix.results.codec import UnreadableError, decode
    from hookmatrix.results.layout import RESULTS

    with contextlib.suppress(OSError, HookmatrixError, UnreadableError), in_users_folder():
        out = Settings.read().out
        results = decode((out / RESULTS).read_bytes(), RESULTS)
        if any(cell.run == str(run) for cell in results.cells):
            print_results(results, out)
