"""`hookmatrix build`."""

from __future__ import annotations

import argparse

from hookmatrix.errors import CellError, ExitCode, UnavailableError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.selection import Choice, select
from hookmatrix.payload.installs import Overlay
from hookmatrix.results.model import CellResult, Results, Status
from hookmatrix.run.availability import on_platform
from hookmatrix.run.context import Run
from hookmatrix.run.progress import progress
from hookmatrix.settings import Settings
from hookmatrix.system.task import Task


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    plan = select(load_cells(settings), options.cells)
    this = Run(settings=settings)
    with this.cancellation.on_signals(), progress() as board:
        built = [_build(choice, this, Task(choice.cell.id, board, this.cancellation), options.push) for choice in plan]
    return Results(cells=built).exit_code


def _build(choice: Choice, this: Run, task: Task, push: bool) -> CellResult:
    """As a result, so that an experimental or absent cell counts as it does in a run."""
    cell, engine, status = choice.cell, this.engine, Status.PASSED
    try:
        engine.check(cell := on_platform(cell, this))
        if push:
            engine.push(cell, task)
        else:
            with engine.environment(cell, Overlay(), task) as environment:
                print(f"{cell.id} {environment.location}", flush=True)
    except CellError as error:
        status = Status.NOT_RUN if isinstance(error, UnavailableError) else Status.ERROR
        task.say(f"{status.value}: {error}")
    finally:
        task.enter(None)
    return CellResult(
        id=cell.id,
        framework=cell.framework,
        device=cell.device,
        status=status,
        chosen=choice.chosen,
        experimental=cell.experimental,
    )
