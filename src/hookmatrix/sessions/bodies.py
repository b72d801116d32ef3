"""What the sessions do."""

from __future__ import annotations

import contextlib
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import nox
import nox.manifest

from hookmatrix.errors import HookmatrixError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.cell import Cell
from hookmatrix.matrix.selection import Choice, Chosen, select
from hookmatrix.reports import folder, wording
from hookmatrix.reports.terminal import inert, print_results
from hookmatrix.results.model import Status
from hookmatrix.run import capacity
from hookmatrix.run.context import Run
from hookmatrix.run.interactive import run_command
from hookmatrix.run.ledger import as_of_now
from hookmatrix.run.scheduler import run_cells
from hookmatrix.sessions.invocation import Invocation, return_to_users_folder
from hookmatrix.settings import Settings


def run_cell(session: nox.Session, cell_id: str, invocation: Invocation) -> None:
    with _as_hookmatrix(session):
        settings = Settings.read()
        cells = load_cells(settings)
        plan = _plan(cells, invocation, cell_id)
        jobs = int(invocation.jobs) if invocation.jobs.isdecimal() else capacity.cores()
        threads = capacity.threads_each(min(jobs, len(plan)))
        run = Run(settings=settings, id=invocation.run, pytest_args=session.posargs, threads=threads)
        results = run_cells(run, plan, cells, jobs=1, only=cell_id)
    if run.cancellation.requested:
        raise KeyboardInterrupt
    result = next(cell for cell in results.cells if cell.id == cell_id)
    summary = inert((result.reason or wording.tally(result)).partition("\n")[0])
    if result.exit_code:
        session.error(summary)
    if results.no_cell_ran:
        session.error(f"{summary}; no cell of this run could run")
    if result.status is not Status.PASSED:
        session.skip(f"{wording.status(result)}: {summary}")


def merge_folder(session: nox.Session) -> None:
    from hookmatrix.results.gathering import gather
    from hookmatrix.results.merging import merge

    with _as_hookmatrix(session):
        settings = Settings.read()
        cells, run = load_cells(settings), Run(settings=settings)
        with folder.exclusive(settings.out):
            results = merge(as_of_now(cell, cells, run) for cell in gather([settings.out], settings.out))
            folder.write_merged(settings.out, results)
    print_results(results, settings.out)
    if results.exit_code:
        session.error(wording.conclusion(results))


def run_script(session: nox.Session, cell_id: str, script: Path, *arguments: str) -> None:
    """Run one of the checkout's scripts in a cell's virtual environment."""
    with _as_hookmatrix(session):
        settings = Settings.read({"engine": "venv"})
        cell = select(load_cells(settings), [cell_id])[0].cell
        status = run_command(cell, Run(settings=settings), lambda _, python: [python, str(script), *arguments])
    if status:
        session.error(f"{script.name} exited with {status}")


def _plan(cells: Sequence[Cell], asked: Invocation, running: str) -> list[Choice]:
    """The cells that nox has selected, by its own rules."""
    words = re.findall(r"\w+", asked.keywords or "")

    def selected(cell: Cell) -> bool:
        tags = [cell.framework, cell.device]
        if asked.tags is None and not asked.keywords:
            return asked.names is None or cell.id in asked.names
        by_tag = asked.tags is None or bool(set(asked.tags) & set(tags))
        return by_tag and (not asked.keywords or bool(nox.manifest.keyword_match(asked.keywords, [cell.id, *tags])))

    def chosen(cell: Cell) -> Chosen:
        if cell.id in (*(asked.names or ()), *words) or not selected(cell):
            return Chosen.NAME
        return Chosen.DEVICE if cell.device in (*(asked.tags or ()), *words) else Chosen.DEFAULT

    return [Choice(cell, chosen(cell)) for cell in cells if selected(cell) or cell.id == running]


@contextlib.contextmanager
def _as_hookmatrix(session: nox.Session) -> Iterator[None]:
    return_to_users_folder()
    for library in ("docker", "urllib3"):  # nox prints every logger's debug messages
        logging.getLogger(library).setLevel(logging.WARNING)
    try:
        yield
    except HookmatrixError as error:
        session.error(str(error))
