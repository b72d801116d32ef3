"""`hookmatrix run`."""

from __future__ import annotations

import argparse

from hookmatrix.errors import ExitCode
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.selection import select
from hookmatrix.reports.terminal import print_results
from hookmatrix.run import dry_run
from hookmatrix.run.capacity import default_jobs
from hookmatrix.run.options import RunOptions
from hookmatrix.run.preparation import prepare
from hookmatrix.run.scheduler import run_cells
from hookmatrix.settings import Settings
from hookmatrix.system.cancellation import Cancellation
from hookmatrix.system.redaction import redact


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    return run_as_asked(options, RunOptions(settings=settings, pytest_args=tuple(options.pytest_args)))


def run_as_asked(options: argparse.Namespace, asked: RunOptions) -> ExitCode:
    settings = asked.settings
    cells = load_cells(settings)
    plan = select(cells, options.cells)
    if options.dry_run:
        print(redact(dry_run.shell_script([prepare(choice, asked) for choice in plan], settings)))
        return ExitCode.OK
    cancellation = Cancellation()
    results = run_cells(asked, plan, cells, cancellation, jobs=options.jobs or default_jobs())
    print_results(results, settings.out)
    return ExitCode.INTERRUPTED if cancellation.requested else results.exit_code
