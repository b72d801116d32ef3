"""`hookmatrix history`."""

from __future__ import annotations

import argparse
import sys

from hookmatrix.errors import ExitCode, UsageError
from hookmatrix.reports import history
from hookmatrix.reports.terminal import for_terminal
from hookmatrix.results.history import histories, why_left_out
from hookmatrix.results.merging import read_results
from hookmatrix.results.model import CellResult, Status
from hookmatrix.settings import Settings
from hookmatrix.system.redaction import redact

_FORMATS = {"text": history.as_text, "markdown": history.as_markdown, "json": history.as_json}


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    cells: list[CellResult] = []
    for path in options.results:
        for cell in read_results(path).cells:
            why = why_left_out(cell)
            if why is None and cell not in cells:
                cells.append(cell)
            elif why and cell.status is not Status.NOT_RUN:
                print(for_terminal(f"Left out: {cell.id} in {path}, since {why}."), file=sys.stderr)
    found = histories(cells)
    if not any(len(each.releases) > 1 for each in found):
        raise UsageError(
            "a history needs two finished runs of one framework on one device; "
            "name the results of another release too, or list several versions in the matrix"
        )
    print(redact(_FORMATS[options.format](found)))
    return ExitCode.OK
