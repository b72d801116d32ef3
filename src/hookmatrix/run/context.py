"""What the cells of one run share."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hookmatrix import engines
from hookmatrix.devices.base import Host
from hookmatrix.engines.base import Engine
from hookmatrix.errors import CellError
from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.contents import Payload, Suite
from hookmatrix.payload.installs import Install, Overlay
from hookmatrix.reports.terminal import console
from hookmatrix.run.identity import RunId
from hookmatrix.settings import Settings
from hookmatrix.system.cancellation import Cancellation
from hookmatrix_cell.protocol.job import Job


@dataclass(kw_only=True)
class Run:
    settings: Settings
    id: RunId = field(default_factory=RunId.new)
    pytest_args: Sequence[str] = ()
    only: Sequence[str] | None = None
    """The labels of the cases to run."""
    threads: int | None = None
    cancellation: Cancellation = field(default_factory=Cancellation)

    def __post_init__(self) -> None:
        self._connecting = threading.Lock()
        self._engine: Engine | CellError | None = None
        self._suites: dict[tuple[Path | None, tuple[Path, ...], str], Suite] = {}

    @property
    def engine(self) -> Engine:
        """Connected on first use, and once only, whether or not that works."""
        with self._connecting:
            if self._engine is None:
                try:
                    self._engine = engines.connect(
                        self.settings, lambda text: console(stderr=True).print(text, soft_wrap=True)
                    )
                except CellError as error:
                    self._engine = error
        if isinstance(self._engine, CellError):
            raise self._engine
        return self._engine

    @functools.cached_property
    def installs(self) -> list[Install]:
        return [Install.parse(spec, self.settings.out) for spec in self.settings.install]

    def host(self, engine: Engine | None = None) -> Host:
        return Host(
            root=self.settings.device_root,
            environ=os.environ,
            named_cards=self.settings.cards,
            remote=bool(engine and engine.remote),
            runtimes=engine.runtimes if engine else frozenset(),
        )

    def suite(self, cell: Cell) -> Suite:
        key = (cell.suite, cell.expectations, cell.framework)
        if key not in self._suites:
            self._suites[key] = Suite.of(cell, self.settings.out)
        return self._suites[key]

    def overlay(self, cell: Cell) -> Overlay:
        return Overlay(installs=self.installs, support=self.suite(cell).requirements, skip=self.settings.out)

    def payload(self, cell: Cell, *, events: bool = True) -> Payload:
        suite, shard = self.suite(cell), self.settings.shard
        job = Job(
            framework=cell.framework,
            device=cell.device,
            suite=suite.place,
            hook_plugin=suite.uses_hook_plugin,
            expectations=list(suite.overlays),
            modes=list(cell.modes),
            only=None if self.only is None else list(self.only),
            shard=[shard.index, shard.count] if shard else None,
            seed=self.settings.seed,
            pytest_args=[suite.relative(argument) for argument in self.pytest_args],
            case_timeout=cell.case_timeout,
            cell_timeout=cell.cell_timeout,
            events=events,
        )
        return Payload.of(suite, job)
