"""Read and check all that a cell needs of the user's files, before anything is built or written."""

from __future__ import annotations

import dataclasses
import datetime
import os
from dataclasses import dataclass
from pathlib import Path

from hookmatrix.matrix.cell import Cell
from hookmatrix.matrix.selection import Choice
from hookmatrix.payload.contents import Payload, harness_hash
from hookmatrix.payload.installs import Install, Overlay, laid_over, without_supplied
from hookmatrix.payload.suite import Suite
from hookmatrix.results.model import CellResult, Definition, InstallRecord, Status, SuiteRecord
from hookmatrix.results.verdict import NO_RESULT
from hookmatrix.run import hunting, places
from hookmatrix.run.arguments import check_arguments, check_switches, only_select_cases
from hookmatrix.run.options import RunOptions
from hookmatrix.system.files import portable, short_hash
from hookmatrix.system.redaction import redact
from hookmatrix_cell.protocol.job import Job

CASES_PER_WORKER = 40
"""Fewer would not repay the seconds that a worker takes to import the framework."""


@dataclass(frozen=True, kw_only=True)
class PreparedCell:
    cell: Cell
    suite: Suite
    overlay: Overlay
    job: Job
    pending: CellResult
    """What was asked, as the result that stands until the cell has a better one."""
    is_divisible: bool
    """Whether several workers may share its cases without being asked to."""

    @property
    def spare_cards(self) -> int:
        """How many more cards to lease if they are free. The hook suite's cases on two ranks need a second."""
        if self.cell.has_own_card_count or not self.suite.builtin or self.pending.is_hunt:
            return 0
        return 1

    def payload(self, card_count: int, *, events: bool = True, workers: int = 1) -> Payload:
        job = dataclasses.replace(self.job, card_count=card_count, events=events, workers=workers)
        return Payload.of(self.suite, job)

    def without_secrets(self) -> PreparedCell:
        """For a dry run, whose files stay on the disk."""
        cell = dataclasses.replace(
            self.cell,
            packages=tuple(map(redact, self.cell.packages)),
            test_packages=tuple(map(redact, self.cell.test_packages)),
        )
        installs = []
        for install in self.overlay.installs:
            if install.kind == "requirement":
                install = dataclasses.replace(install, spec=redact(install.spec))
            installs.append(install)
        overlay = dataclasses.replace(self.overlay, installs=installs, support=list(map(redact, self.overlay.support)))
        job = dataclasses.replace(self.job, pytest_args=list(map(redact, self.job.pytest_args)))
        return dataclasses.replace(self, cell=cell, overlay=overlay, job=job)

    def with_failures_first(self, out: Path) -> PreparedCell:
        """A hunt has no cases from last time, and `repro` and --shuffle ask for an order of their own."""
        is_shuffled = any(argument.startswith("--shuffle") for argument in self.job.pytest_args)
        if self.pending.is_hunt or self.job.only is not None or is_shuffled:
            return self
        failures = places.last_failures(out, self.cell.id)
        order_matters = not self.suite.builtin
        return dataclasses.replace(
            self, job=dataclasses.replace(self.job, failed_before=failures, order_matters=order_matters)
        )

    def read_again(self) -> PreparedCell:
        """With the suite as it is now. A build can take long enough for the user to edit it."""
        suite = Suite.of(self.cell)
        pending = dataclasses.replace(self.pending, suite=_suite_record(suite), harness=harness_hash())
        job = dataclasses.replace(self.job, expectations=list(suite.expectations))
        return dataclasses.replace(self, suite=suite, job=job, pending=pending)


def prepare(choice: Choice, options: RunOptions) -> PreparedCell:
    """Raise UsageError for bad input."""
    cell, settings = choice.cell, options.settings
    if options.hunt_minutes is not None:
        cell = hunting.with_hook_suite(cell, settings)
    suite = Suite.of(cell)
    check_switches(settings, cell, suite)
    check_arguments(options.pytest_args, cell, suite)
    from_matrix = [options.install_of(spec, cell.matrix_folder) for spec in cell.install]
    installs = laid_over(from_matrix, [options.install_of(spec, None) for spec in settings.install])
    cell = without_supplied(cell, installs)
    overlay = Overlay.of(cell, installs, suite.requirements)
    job = Job(
        stack=cell.stack,
        custom_names=list(cell.custom_names),
        suite=suite.place,
        hook_plugin=suite.uses_hook_plugin,
        expectations=list(suite.expectations),
        modes=list(cell.modes),
        quick=settings.quick,
        watch=settings.watch,
        deselect=list(cell.deselect),
        only=None if options.only is None else list(options.only),
        shard=[settings.shard.index, settings.shard.count] if settings.shard else None,
        seed=settings.seed,
        workers_must_fit=not settings.workers,
        cases_per_worker=1 if settings.workers else CASES_PER_WORKER,
        pytest_args=[suite.relative(argument) for argument in options.pytest_args],
        case_timeout=cell.case_timeout,
        cell_timeout=cell.cell_timeout,
    )
    all_modes = cell.known_modes
    pending = CellResult(
        id=cell.id,
        framework=cell.framework,
        device=cell.device,
        status=Status.MISSING,
        reason=NO_RESULT,
        chosen=choice.chosen,
        experimental=cell.experimental,
        run=str(options.id),
        started=datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        seed=settings.seed,
        shard=str(settings.shard) if settings.shard else None,
        pytest_args=list(map(_recordable, job.pytest_args)),
        only=job.only,
        quick=settings.quick,
        libraries=cell.libraries,
        watch=settings.watch,
        definition=_definition(cell, settings.matrix, from_matrix),
        harness=harness_hash(),
        suite=_suite_record(suite),
        installs=list(map(_install_record, overlay.installs)),
        modes_not_run=[mode for mode in all_modes if mode not in (cell.modes or all_modes)],
    )
    if options.hunt_minutes is not None:
        job = hunting.as_hunt(job, options.hunt_minutes, options.replays)
        pending = dataclasses.replace(pending, hunt_minutes=options.hunt_minutes)
    elif options.recorded:
        job = dataclasses.replace(job, only_files=_files_of_cases(options.recorded, pending, suite))
    is_divisible = suite.builtin and cell.device == "cpu" and only_select_cases(options.pytest_args)
    # The shards of a hunt must agree on the number of its searches, whatever machines they run on.
    if options.hunt_minutes is not None and settings.shard:
        is_divisible = False
    return PreparedCell(cell=cell, suite=suite, overlay=overlay, job=job, pending=pending, is_divisible=is_divisible)


def _files_of_cases(recorded: CellResult, pending: CellResult, suite: Suite) -> list[str]:
    """The files that hold the cases to repeat. Empty if the whole suite must be collected."""
    # In other suites, importing one file may change what the tests of another do.
    if not suite.builtin or suite.extra_cases:
        return []
    if (recorded.suite, recorded.harness) != (pending.suite, pending.harness):
        return []
    wanted = set(pending.only or ())
    files = {(case.nodeid or "").partition("::")[0] for case in recorded.cases if case.label in wanted}
    return sorted(files) if files <= suite.files.keys() else []


def _definition(cell: Cell, matrix: Path | None, installs: list[Install]) -> Definition:
    contents = [(install.hash or _recordable(install.spec), install.extras) for install in installs]
    return Definition(
        hash=cell.entry_hash,
        matrix=_recorded_path(matrix) if matrix else None,
        installs=short_hash(contents) if contents else None,
        version=cell.version,
        python=cell.python,
        chip=cell.chip,
        device_type=cell.device_type,
        base_image=cell.base_image,
        system_packages=list(cell.system_packages),
        env={name: _recordable(value) for name, value in cell.env.items()},
        modes=list(cell.modes),
        extra_modes=list(cell.extra_modes),
        memory=cell.memory,
        cpus=cell.cpus,
        shm=cell.shm,
        case_timeout=cell.case_timeout,
        cell_timeout=cell.cell_timeout,
        card_count=cell.card_count,
        ready_made=bool(cell.image),
    )


def _suite_record(suite: Suite) -> SuiteRecord:
    path = None if suite.builtin else _recorded_path(suite.folder)
    return SuiteRecord(
        hash=suite.hash,
        builtin=suite.builtin,
        path=path,
        expectations=suite.expectations_hash,
        extra_cases=suite.extra_cases_hash,
        libraries=suite.libraries_hash,
    )


def _recorded_path(path: Path) -> str:
    """As seen from the user's folder, so that the printed `repro` command can name it."""
    return _recordable(os.path.relpath(path))


def _install_record(install: Install) -> InstallRecord:
    spec = install.spec if install.kind == "requirement" else portable(Path(install.spec))
    return InstallRecord(
        kind=install.kind,
        spec=_recordable(spec),
        hash=install.hash,
        extras=list(install.extras),
        from_matrix=install.from_matrix,
    )


def _recordable(text: str) -> str:
    """Without a login or a secret, so that what was asked reads the same before and after it is stored."""
    return redact(text.encode(errors="surrogateescape").decode(errors="replace"))
