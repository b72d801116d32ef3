"""What the sessions do."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path

import nox

from hookmatrix.errors import HookmatrixError, InterruptError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.selection import select
from hookmatrix.reports import folder, wording
from hookmatrix.reports.terminal import for_terminal, print_results
from hookmatrix.results.gathering import gather
from hookmatrix.results.merging import merge
from hookmatrix.results.model import Status
from hookmatrix.run.interactive import run_command
from hookmatrix.run.options import RunOptions
from hookmatrix.run.requests import as_of_now
from hookmatrix.run.scheduler import run_cells
from hookmatrix.sessions.ending import print_results_at_exit
from hookmatrix.sessions.invocation import Invocation, in_users_folder
from hookmatrix.sessions.parallel import end_with_parent
from hookmatrix.settings import Settings
from hookmatrix.system.cancellation import Cancellation
from hookmatrix_cell.protocol import machine


def run_cell(session: nox.Session, cell_id: str, invocation: Invocation) -> None:
    cancellation = Cancellation()
    if invocation.parent is None:
        print_results_at_exit(invocation.run)
    else:
        end_with_parent(invocation.parent, cancellation)
    jobs = int(invocation.jobs) if invocation.jobs.isdecimal() else machine.cores()
    with _as_hookmatrix(session):
        settings = Settings.read()
        cells = load_cells(settings)
        options = RunOptions(settings=settings, id=invocation.run, pytest_args=tuple(session.posargs))
        results = run_cells(options, invocation.plan(cells, cell_id), cells, cancellation, jobs=jobs, only=cell_id)
        cancellation.check()
    result = next(cell for cell in results.cells if cell.id == cell_id)
    summary = for_terminal((result.reason or wording.tally(result)).partition("\n")[0])
    if result.exit_code:
        session.error(summary)
    if results.no_cell_ran:
        session.error(f"{summary}; no cell of this run could run")
    if result.status is not Status.PASSED:
        session.skip(f"{wording.status(result)}: {summary}")


def merge_folder(session: nox.Session) -> None:
    with _as_hookmatrix(session):
        settings = Settings.read()
        cells = load_cells(settings)
        options = RunOptions(settings=settings)
        with folder.exclusive(settings.out):
            gathered = gather([settings.out], settings.out, keep_stale=False)
            results = merge(as_of_now(cell, cells, options) for cell in gathered.cells)
            folder.write_merged(settings.out, dataclasses.replace(results, from_elsewhere=gathered.from_elsewhere))
        print_results(results, settings.out)
    if results.exit_code:
        session.error(wording.conclusion(results))


def run_script(session: nox.Session, cell_id: str, script: Path, *arguments: str) -> None:
    """Run one of the checkout's scripts in a cell's virtual environment."""
    with _as_hookmatrix(session):
        settings = Settings.read({"engine": "venv"})
        cell = select(load_cells(settings), [cell_id])[0].cell
        options = RunOptions(settings=settings)
        status = run_command(cell, options, lambda _, python: [python, str(script), *arguments])
    if status:
        session.error(f"{script.name} exited with {status}")


@contextlib.contextmanager
def _as_hookmatrix(session: nox.Session) -> Iterator[None]:
    for library in ("docker", "urllib3"):  # nox prints every logger's debug messages
        logging.getLogger(library).setLevel(logging.WARNING)
    try:
        with in_users_folder():
            yield
    except InterruptError:
        raise KeyboardInterrupt from None
    except HookmatrixError as error:
        session.error(for_terminal(str(error)))
