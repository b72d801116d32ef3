"""`hookmatrix run`."""

from __future__ import annotations

import argparse

from hookmatrix.errors import ExitCode
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.selection import select
from hookmatrix.reports.terminal import print_results
from hookmatrix.run.capacity import default_jobs
from hookmatrix.run.context import Run
from hookmatrix.run.scheduler import run_cells
from hookmatrix.settings import Settings


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    cells = load_cells(settings)
    plan = select(cells, options.cells)
    this = Run(settings=settings, pytest_args=options.pytest_args)
    if options.dry_run:
        from hookmatrix.run.dry_run import rehearse

        print("\n\n".join("\n".join(rehearse(choice.cell, this)) for choice in plan))
        return ExitCode.OK
    results = run_cells(this, plan, cells, options.jobs or default_jobs())
    print_results(results, settings.out)
    return ExitCode.INTERRUPTED if this.cancellation.requested else results.exit_code
