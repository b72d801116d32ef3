"""Turn a target into a cell and a run."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hookmatrix import engines
from hookmatrix.errors import CellError, UnavailableError
from hookmatrix.matrix.cell import Cell
from hookmatrix.repro import inputs
from hookmatrix.repro.consent import Consent, ask
from hookmatrix.repro.environment import restored
from hookmatrix.repro.targets import Target
from hookmatrix.results.model import CellResult
from hookmatrix.run.availability import cards_here
from hookmatrix.run.context import Run
from hookmatrix.run.progress import progress
from hookmatrix.settings import Settings, Shard
from hookmatrix.system.platforms import Platform
from hookmatrix.system.task import Task


@dataclass(frozen=True, kw_only=True)
class Request:
    settings: Settings
    source: Path
    consent: Consent
    on_cpu: bool
    pytest_args: Sequence[str]

    def prepare(self, target: Target) -> tuple[Cell, Run]:
        recorded, consent = target.recorded, self.consent
        chip = recorded.definition and recorded.definition.chip
        settings = dataclasses.replace(
            self.settings,
            seed=self.settings.seed or recorded.seed,
            chip=self.settings.chip or (chip if chip and chip.isalnum() else None),
            shard=Shard.parse(recorded.shard) if recorded.shard and not target.cases else None,
            install=tuple(inputs.installs(recorded, self.source, self.settings, consent)),
        )
        cell = inputs.as_recorded(self._cell(recorded, settings), recorded, settings, consent)
        run = Run(settings=settings)
        if settings.engine == "auto" and recorded.engine == "venv" and _venv_matches(cell, recorded, settings):
            run = Run(settings=dataclasses.replace(settings, engine="venv"))
        emulated = _emulated(recorded, run)
        run = Run(settings=dataclasses.replace(run.settings, platform=emulated)) if emulated else run
        run.only = [case.label for case in target.cases] or None
        run.pytest_args = [
            *inputs.pytest_arguments(recorded, isolated=run.engine.isolated, consent=consent),
            *self.pytest_args,
        ]

        with run.cancellation.on_signals(), progress(live=False) as board:
            task = Task(cell.id, board, run.cancellation)
            if emulated:
                task.say(
                    f"warning: {emulated} is emulated on {run.engine.native}, which is slow and can behave differently"
                )
            if cell.device != recorded.device:
                task.say(f"this is not the same test: the failure was on {recorded.device}")
                return cell, run
            return restored(cell.filled(arch=run.engine.platform.machine), recorded, run, consent, task), run

    def _cell(self, recorded: CellResult, settings: Settings) -> Cell:
        if not self.on_cpu:
            cell = inputs.local_cell(recorded, recorded.device, settings)
            try:
                cards_here(cell, Run(settings=settings))
            except UnavailableError as error:
                cause = str(error).partition("\n")[0]
                offer = f"the same cases on {recorded.framework}_cpu, which is not the same test"
                if not ask(f"{cause}. Run {offer}?"):
                    raise CellError(f"{recorded.id} cannot run here: {cause}; add --on-cpu to run {offer}") from None
            else:
                return cell
        return inputs.local_cell(recorded, "cpu", settings)


def _venv_matches(cell: Cell, recorded: CellResult, settings: Settings) -> bool:
    return engines.ENGINES["venv"](settings).installed(cell) == (recorded.base_packages or recorded.packages)


def _emulated(recorded: CellResult, run: Run) -> Platform | None:
    with contextlib.suppress(ValueError):
        platform = Platform.parse(recorded.platform or "")
        if run.engine.isolated and not run.settings.platform and platform.system == "linux":
            return None if platform == run.engine.native else platform
    return None
