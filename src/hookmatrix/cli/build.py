"""`hookmatrix build`."""

from __future__ import annotations

import argparse

from hookmatrix.engines import Connector
from hookmatrix.engines.base import Engine
from hookmatrix.errors import CellError, ExitCode, UnavailableError, UsageError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.cell import Cell
from hookmatrix.matrix.selection import Choice, select
from hookmatrix.payload.installs import Overlay
from hookmatrix.results.model import CellResult, Results, Status
from hookmatrix.run.availability import on_platform
from hookmatrix.run.progress import progress, say
from hookmatrix.settings import Settings
from hookmatrix.system.cancellation import Cancellation
from hookmatrix.system.task import Task


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    plan = select(load_cells(settings), options.cells)
    cancellation = Cancellation()
    with cancellation.on_signals(), progress() as board:
        engine = cancellation.wait_for(Connector(settings, say).engine, grace=0)

        def build_all() -> list[CellResult]:
            return [_build(choice, engine, Task(choice.cell.id, board, cancellation), options.push) for choice in plan]

        built = cancellation.wait_for(build_all)
    cancellation.check()
    return Results(cells=built).exit_code


def _build(choice: Choice, engine: Engine, task: Task, push: bool) -> CellResult:
    """As a result, so that an experimental or absent cell counts as it does in a run."""
    cell = choice.cell
    status = Status.PASSED
    try:
        _make(on_platform(cell, engine), engine, task, push)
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


def _make(cell: Cell, engine: Engine, task: Task, push: bool) -> None:
    task.cancellation.check()
    engine.check(cell)
    if not push:
        with engine.environment(cell, Overlay(), task) as environment:
            print(f"{cell.id} {environment.location}", flush=True)
    elif engine.containers:
        engine.containers.push(cell, task)
    else:
        raise UsageError(f"the {engine.info.name} engine makes no images to push; use --engine docker or podman")
