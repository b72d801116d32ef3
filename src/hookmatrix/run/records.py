"""What is recorded of a cell before it runs."""

from __future__ import annotations

import dataclasses
import datetime
from pathlib import Path

from hookmatrix.matrix.cell import Cell
from hookmatrix.matrix.selection import Choice
from hookmatrix.results.model import CellResult, Definition, InstallRecord, Status, SuiteRecord
from hookmatrix.run.context import Run
from hookmatrix.system.files import short_hash
from hookmatrix.system.redaction import redact
from hookmatrix_cell.protocol.frameworks import FRAMEWORKS

# The suite has a hash of its own, and the others cannot change what a case observes.
_BESIDE_THE_POINT = ("suite", "expectations", "case_timeout", "cell_timeout", "runner", "runner_engine", "shards")


def pending(choice: Choice, run: Run) -> CellResult:
    """The result that stands until the cell has a better one."""
    cell, settings = choice.cell, run.settings
    suite = run.suite(cell)
    return CellResult(
        id=cell.id,
        framework=cell.framework,
        device=cell.device,
        status=Status.MISSING,
        reason="planned, but no result came",
        chosen=choice.chosen,
        experimental=cell.experimental,
        run=str(run.id),
        started=datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        seed=settings.seed,
        shard=str(settings.shard) if settings.shard else None,
        pytest_args=[_recordable(suite.relative(argument)) for argument in run.pytest_args],
        definition=definition(cell),
        suite=SuiteRecord(hash=suite.hash, builtin=suite.builtin, path=None if suite.builtin else _near(suite.folder)),
        installs=[
            InstallRecord(
                kind=each.kind, spec=_near(Path(each.spec)) if each.hash else redact(each.spec), hash=each.hash
            )
            for each in run.installs
        ],
        modes_not_run=[mode for mode in FRAMEWORKS[cell.framework].modes if cell.modes and mode not in cell.modes],
    )


def definition(cell: Cell) -> Definition:
    inputs = {key: value for key, value in dataclasses.asdict(cell).items() if key not in _BESIDE_THE_POINT}
    return Definition(
        hash=short_hash(inputs),
        version=cell.version,
        python=cell.python,
        chip=cell.chip,
        base_image=cell.base_image,
        system_packages=list(cell.system_packages),
        env={name: redact(value) for name, value in cell.env.items()},
        modes=list(cell.modes),
        memory=cell.memory,
        cpus=cell.cpus,
        shm=cell.shm,
        case_timeout=cell.case_timeout,
        cell_timeout=cell.cell_timeout,
    )


def _near(path: Path) -> str:
    """A path from the user's folder, or only its last part: the rest means nothing on another machine."""
    here = Path.cwd().resolve()
    return _recordable(str(path.relative_to(here)) if path.is_relative_to(here) else path.name)


def _recordable(text: str) -> str:
    return redact(text.encode(errors="surrogateescape").decode(errors="replace"))
