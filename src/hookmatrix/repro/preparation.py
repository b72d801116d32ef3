"""Turn a target into a cell and the options to run it with."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hookmatrix.engines import Connector
from hookmatrix.engines.base import Engine
from hookmatrix.errors import CellError, UnavailableError
from hookmatrix.matrix.cell import Cell
from hookmatrix.repro import inputs
from hookmatrix.repro.consent import Consent, ask
from hookmatrix.repro.environment import restored, venv_matches
from hookmatrix.repro.scripts import findings_to_replay
from hookmatrix.repro.targets import Target
from hookmatrix.results.model import CellResult
from hookmatrix.run.availability import cards_here
from hookmatrix.run.options import RunOptions
from hookmatrix.run.progress import progress, say
from hookmatrix.settings import Settings, Shard
from hookmatrix.system.cancellation import Cancellation
from hookmatrix.system.platforms import Platform
from hookmatrix.system.task import Task


@dataclass(frozen=True, kw_only=True)
class ReproOptions:
    settings: Settings
    source: Path
    consent: Consent
    on_cpu: bool
    pytest_args: Sequence[str]

    def prepare(self, target: Target) -> tuple[Cell, RunOptions]:
        recorded, consent = target.recorded, self.consent
        settings = self._recorded_settings(target)
        cell = inputs.as_recorded(self._cell(recorded, settings), recorded, settings, consent)
        if settings.engine == "auto" and recorded.engine == "venv" and venv_matches(cell, recorded, settings):
            settings = dataclasses.replace(settings, engine="venv")
        engine = Connector(settings, say).engine()
        settings = dataclasses.replace(settings, engine=engine.info.name)
        emulated = _emulated(recorded, engine, settings)
        if emulated:
            say(f"warning: {emulated} is emulated on {engine.info.native}, which is slow and can behave differently")
            settings = dataclasses.replace(settings, platform=emulated)
            engine = Connector(settings, say).engine()

        arguments = inputs.pytest_arguments(recorded, isolated=bool(engine.containers), consent=consent)
        only = tuple(case.label for case in target.cases) or None
        pytest_args = (*arguments, *self.pytest_args)
        options = RunOptions(settings=settings, pytest_args=pytest_args, only=only, recorded=recorded)
        if recorded.hunt_minutes is not None:
            replays = findings_to_replay(target, isolated=bool(engine.containers), consent=consent)
            options = dataclasses.replace(options, hunt_minutes=recorded.hunt_minutes, replays=replays)
        if cell.device != recorded.device:
            say(f"this is not the same test: the failure was on {recorded.device}")
            return cell, options

        cancellation = Cancellation()
        cell = cell.filled(arch=engine.info.platform.machine)
        with cancellation.on_signals(), progress(live=False) as board:
            task = Task(cell.id, board, cancellation)
            return cancellation.wait_for(lambda: restored(cell, recorded, settings, engine, consent, task)), options

    def _recorded_settings(self, target: Target) -> Settings:
        recorded = target.recorded
        chip = recorded.definition and recorded.definition.chip
        return dataclasses.replace(
            self.settings,
            seed=self.settings.seed or recorded.seed,
            # The cases to repeat are named, and may be among the quick ones no longer.
            quick=recorded.quick and not target.cases,
            libraries=recorded.libraries,
            watch=self.settings.watch or recorded.watch,
            chip=self.settings.chip or (chip if chip and chip.isalnum() else None),
            shard=Shard.parse(recorded.shard) if recorded.shard and not target.cases else None,
            install=tuple(inputs.installs(recorded, self.source, self.settings, self.consent)),
        )

    def _cell(self, recorded: CellResult, settings: Settings) -> Cell:
        if not self.on_cpu:
            cell = inputs.local_cell(recorded, recorded.device, settings)
            try:
                cards_here(cell, settings, Connector(settings, say))
            except UnavailableError as error:
                cause = str(error).partition("\n")[0]
                offer = f"the same cases on {recorded.framework}_cpu, which is not the same test"
                if not ask(f"{cause}. Run {offer}?"):
                    raise CellError(f"{recorded.id} cannot run here: {cause}; add --on-cpu to run {offer}") from None
            else:
                return cell
        return inputs.local_cell(recorded, "cpu", settings)


def _emulated(recorded: CellResult, engine: Engine, settings: Settings) -> Platform | None:
    """The recorded platform, if the engine has to emulate it."""
    if not engine.containers or settings.platform:
        return None
    with contextlib.suppress(ValueError):
        platform = Platform.parse(recorded.platform or "")
        if platform.system == "linux" and platform != engine.info.native:
            return platform
    return None
