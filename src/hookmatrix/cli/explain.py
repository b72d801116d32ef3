"""`hookmatrix explain`."""

from __future__ import annotations

import argparse

from hookmatrix.errors import ExitCode, UsageError, suggest
from hookmatrix.reports.bug_report import bug_report
from hookmatrix.reports.terminal import for_terminal
from hookmatrix.repro.targets import cells_named
from hookmatrix.results.merging import read_results
from hookmatrix.results.model import CaseResult, CellResult
from hookmatrix.settings import Settings


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    cell = cells_named(read_results(options.results).cells, options.cell)[0]
    print(for_terminal(bug_report(cell, _case_named(cell, options.case))))
    return ExitCode.OK


def _case_named(cell: CellResult, name: str) -> CaseResult:
    if not cell.cases:
        raise UsageError(for_terminal(f"no case ran in {cell.id}, which is {cell.status.value}; run it first"))
    named = [case for case in cell.cases if name in (case.id, case.label)]
    if not named:
        hint = suggest(name, [case.label for case in cell.cases])
        raise UsageError(for_terminal(f'{cell.id} has no case "{name}"; {hint}'))
    labels = list(dict.fromkeys(case.label for case in named))
    if len(labels) > 1:
        raise UsageError(for_terminal(f'"{name}" ran in several modes; give one of {", ".join(labels)}'))
    # Another tool's file can name two cases alike.
    return max(named, key=lambda case: case.outcome.unexpected)
