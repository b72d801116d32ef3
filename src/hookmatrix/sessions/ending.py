"""End a nox run with its results, after nox's own summary."""

from __future__ import annotations

import contextlib

from hookmatrix.errors import HookmatrixError
from hookmatrix.run.identity import RunId
from hookmatrix.settings import Settings


def print_if_ours(run: RunId) -> None:
    with contextlib.suppress(OSError, HookmatrixError):
        out = Settings.read().out
        data = (out / "results.json").read_bytes()
        if f'"run":"{run}"'.encode() in data:  # else no cell ran, and what follows need not even be imported
            from hookmatrix.reports.terminal import print_results
            from hookmatrix.results.codec import decode

            print_results(decode(data, "results.json"), out)
