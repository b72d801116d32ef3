"""Run cells as processes of this machine. On its own this is the host engine, which uses the current interpreter."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
import site
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from hookmatrix.engines.base import (
    GRACE_SECONDS,
    MOST_LOG_BYTES,
    TERMINAL,
    Build,
    EngineInfo,
    Environment,
    Exit,
    Launch,
    Streams,
)
from hookmatrix.engines.local import overlays
from hookmatrix.engines.local.needs import missing_modules
from hookmatrix.engines.local.planner import HostPlanner
from hookmatrix.engines.overlays import overlay_key
from hookmatrix.engines.saved_caches import saved_caches
from hookmatrix.errors import CellError, UsageError
from hookmatrix.matrix.cell import Cell
from hookmatrix.mirrors.sources import without_installer_settings
from hookmatrix.payload.contents import LOGS, TEMPORARY
from hookmatrix.payload.installs import Overlay
from hookmatrix.settings import Settings
from hookmatrix.system.files import source_files
from hookmatrix.system.locks import locked
from hookmatrix.system.platforms import Platform
from hookmatrix.system.processes import Lines, Step, follow, run_step
from hookmatrix.system.scratch import scratch_folder
from hookmatrix.system.task import Task

_LONGEST_TMPDIR = 60
"""A Unix socket's path has at most 104 bytes, and multiprocessing adds about 40 to TMPDIR."""


class HostEngine:
    containers = None

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.planner = HostPlanner(settings)
        self.info = local_info("host", f"the interpreter {self.planner.python}", settings)

    def check(self, cell: Cell) -> None:
        """What the interpreter lacks may come with --install, so `environment` looks for it."""

    @contextlib.contextmanager
    def environment(self, cell: Cell, overlay: Overlay, task: Task) -> Iterator[Environment]:
        with (
            self._installed(cell, overlay, task) as environment,
            saved_caches(self.settings.saved_caches, self, cell, environment, task),
        ):
            yield environment

    @contextlib.contextmanager
    def _installed(self, cell: Cell, overlay: Overlay, task: Task) -> Iterator[Environment]:
        with self._base(cell, overlay, task) as base:
            Path(base.cache).mkdir(parents=True, exist_ok=True)
            if not overlay:
                yield base
                return
            install = self._kept_overlay if overlay.can_be_kept else self._overlay_for_one_run
            with install(cell, base, overlay, task) as folder:
                yield self.planner.overlaid(cell, base, overlay, folder)

    def execute(self, launch: Launch, task: Task, out: Lines, err: Lines) -> Exit:
        limit = launch.cell.cell_timeout
        with (
            scratch_folder(self.settings.cache) as root,
            _with_room_for_sockets(self.planner.launch(launch, root), root) as step,
        ):
            try:
                status = follow(step, self._inherited(), task, out, err, seconds=limit + GRACE_SECONDS)
            except TimeoutError:
                raise CellError(f"the cell did not end at its time limit of {limit:g} s, and was killed") from None
            task.cancellation.check()
            if status == 0:
                return Exit(status=0)
            # As a shell and a container engine report a death by signal.
            return Exit(status=128 - status if status < 0 else status, logs=_read_logs(root / LOGS))

    def interact(
        self, launch: Launch, command: Callable[[str, str], Sequence[str]], streams: Streams = TERMINAL
    ) -> int:
        with scratch_folder(self.settings.cache) as root:
            arguments = command(str(root), launch.environment.location)
            with _with_room_for_sockets(self.planner.launch(launch, root, arguments), root) as step:
                environ = {**self._inherited(), **step.variables}
                return subprocess.call(step.command, env=environ, cwd=step.folder, **vars(streams))

    def forget_cache(self, environment: Environment) -> None:
        shutil.rmtree(environment.cache, ignore_errors=True)
        Path(environment.cache).mkdir(exist_ok=True)

    @contextlib.contextmanager
    def _base(self, cell: Cell, overlay: Overlay, task: Task) -> Iterator[Environment]:
        python = self.planner.python
        missing = "" if overlay else missing_modules(python, "pytest", "numpy")
        if missing:
            remedy = f"{python} -m pip install {missing}"
            raise CellError(f"the host engine installs nothing unasked, and the suite needs {missing}; run: {remedy}")
        yield self.planner.base(cell)

    @contextlib.contextmanager
    def _overlay_for_one_run(self, cell: Cell, base: Environment, overlay: Overlay, task: Task) -> Iterator[Path]:
        with scratch_folder(self.settings.cache) as folder:
            self._install_overlay(cell, base, overlay, folder, task)
            yield folder

    @contextlib.contextmanager
    def _kept_overlay(self, cell: Cell, base: Environment, overlay: Overlay, task: Task) -> Iterator[Path]:
        below = [base.location, overlays.list_packages(base.location, self._inherited())]
        folder = (
            self.settings.cache / "overlays" / f"{cell.name}-{overlay_key(overlay, cell, self.info.platform, below)}"
        )
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(overlays.use_lock(folder), shared=True):
            folder.mkdir(mode=0o700, exist_ok=True)
            with locked(folder / overlays.MAKE_LOCK, task.waiter(f"waiting for another run to make {folder}")):
                if (folder / overlays.LAST_USED).exists():
                    task.say(f"reusing {folder}")
                else:
                    overlays.empty_except(folder, overlays.MAKE_LOCK)
                    try:
                        self._install_overlay(cell, base, overlay, folder, task)
                    finally:
                        overlays.empty_except(folder, overlays.MAKE_LOCK, "env")
                (folder / overlays.LAST_USED).touch()
            overlays.remove_old_overlays(self.settings.cache, cell.name)
            yield folder

    def _install_overlay(self, cell: Cell, base: Environment, overlay: Overlay, folder: Path, task: Task) -> None:
        task.enter("build")
        task.say("installing " + ", ".join([*(install.spec for install in overlay.installs), *overlay.support]))
        self._install(self.planner.build_overlay(cell, base, overlay, folder), task)

    def _install(self, build: Build, task: Task, variables: Mapping[str, str] | None = None) -> None:
        for note in build.notes:
            task.say(note)
        for step in build.steps:
            run_step("the install", step, {**self._inherited(), **(variables or {})}, task)

    def _inherited(self) -> dict[str, str]:
        # The cell has a home of its own, and must still find what `pip install --user` put in the real one.
        return without_installer_settings(os.environ) | {"PYTHONUSERBASE": site.getuserbase()}


def local_info(name: str, description: str, settings: Settings) -> EngineInfo:
    platform = Platform.host()
    if settings.platform not in (None, platform):
        raise UsageError(f"the {name} engine cannot run {settings.platform} here; use docker or podman")
    return EngineInfo(name=name, description=description, platform=platform, native=platform)


@contextlib.contextmanager
def _with_room_for_sockets(step: Step, root: Path) -> Iterator[Step]:
    """If the cell's TMPDIR has a long path, reach it through a short link."""
    folder = root / TEMPORARY
    if step.variables["TMPDIR"] != str(folder) or len(os.fsencode(folder)) <= _LONGEST_TMPDIR:
        yield step
        return
    link = Path(tempfile.gettempdir(), f"hm-{root.name}")
    link.symlink_to(folder)
    try:
        yield dataclasses.replace(step, variables={**step.variables, "TMPDIR": str(link)})
    finally:
        link.unlink(missing_ok=True)


def _read_logs(folder: Path) -> dict[str, bytes]:
    logs = {}
    room = MOST_LOG_BYTES
    for name, path in source_files(folder).items():
        with path.open("rb") as file:
            logs[name] = file.read(room)
        room -= len(logs[name])
    return logs
