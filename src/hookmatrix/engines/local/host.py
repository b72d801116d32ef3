"""Run cells as processes of this machine. On its own this is the host engine, which uses the current interpreter."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib.util
import os
import shutil
import site
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hookmatrix.engines.base import MOST_LOG_BYTES, Environment, Exit, Launch, Leftover, runner_command
from hookmatrix.engines.local.needs import missing_modules
from hookmatrix.errors import CellError, UsageError
from hookmatrix.matrix.cell import Cell
from hookmatrix.mirrors.discovery import user_sources
from hookmatrix.mirrors.sources import Sources, without_installer_settings
from hookmatrix.mirrors.wheels import Target, local_packages, with_vendor_indexes
from hookmatrix.payload.contents import ENTER, LIBRARY, LOGS
from hookmatrix.payload.installs import Overlay
from hookmatrix.settings import Settings
from hookmatrix.system.files import short_hash, size_of, source_files
from hookmatrix.system.platforms import Platform
from hookmatrix.system.processes import Lines, follow, run_step
from hookmatrix.system.scratch import abandoned_folders, scratch_folder
from hookmatrix.system.task import Task


class HostEngine:
    name = "host"
    isolated = False
    remote: str | None = None
    store: Path | None = None
    runtimes: frozenset[str] = frozenset()

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.python = str(settings.host_python or sys.executable)
        self.platform = self.native = Platform.host()
        if settings.platform not in (None, self.platform):
            raise UsageError(f"the {self.name} engine cannot run {settings.platform} here; use docker or podman")

    @property
    def description(self) -> str:
        return f"the interpreter {self.python}"

    def check(self, cell: Cell) -> None:
        """What the interpreter lacks may come with --install, so `environment` looks for it."""

    @contextlib.contextmanager
    def environment(self, cell: Cell, overlay: Overlay, task: Task) -> Iterator[Environment]:
        with self._base(cell, overlay, task) as base, contextlib.ExitStack() as held:
            if overlay:
                folder = held.enter_context(scratch_folder(self.settings.cache))
                base = dataclasses.replace(base, location=self._overlay(cell, base, overlay, folder, task))
            yield base

    @contextlib.contextmanager
    def _base(self, cell: Cell, overlay: Overlay, task: Task) -> Iterator[Environment]:
        if not overlay and (missing := missing_modules(self.python, "pytest", "numpy")):
            remedy = f"{self.python} -m pip install {missing}"
            raise CellError(f"the host engine installs nothing unasked, and the suite needs {missing}; run: {remedy}")
        yield self.located(cell)

    def located(self, cell: Cell) -> Environment:
        cache = self.settings.cache / "host" / f"{cell.name}-{short_hash(self.python)}"
        return Environment(location=self.python, cache=str(cache))

    def setup_commands(self, cell: Cell) -> list[list[str]]:
        return []

    def _overlay(self, cell: Cell, base: Environment, overlay: Overlay, folder: Path, task: Task) -> str:
        task.enter("build")
        task.say("installing " + ", ".join([*(install.spec for install in overlay.installs), *overlay.support]))
        overlay.stage(folder)
        for note in user_sources().notes:
            task.say(note)
        variables, command = self.overlay_command(cell, base, overlay, folder)
        run_step("the install", command, task, self._inherited() | variables)
        return str(folder / "env/bin/python")

    def overlay_command(
        self, cell: Cell, base: Environment, overlay: Overlay, folder: Path
    ) -> tuple[dict[str, str], list[str]]:
        """With pip, which sees the packages behind an overlay. uv would install them all again."""
        pip = importlib.util.find_spec("pip")
        assert pip
        variables = self.sources(cell, overlay.resolving(cell.requirements)).pip_variables()
        variables["PIP_CONFIG_FILE"] = os.devnull
        variables["OVERLAY_PIP"] = str(Path(str(pip.origin)).with_name("__pip-runner__.py"))
        return variables, [base.location, *(str(folder / name) for name in ("overlay.py", "env", "specs.json"))]

    def sources(self, cell: Cell, requirements: Iterable[str]) -> Sources:
        at_hand = local_packages(user_sources(), requirements, Target(self.platform, cell.python))
        return with_vendor_indexes(user_sources(), cell.indexes, at_hand.values())

    def push(self, cell: Cell, task: Task) -> None:
        raise UsageError(f"the {self.name} engine makes no images to push; use --engine docker or podman")

    def execute(self, launch: Launch, task: Task, out: Lines, err: Lines) -> Exit:
        with scratch_folder(self.settings.cache) as root:
            command = ["bash", str(root / ENTER), *runner_command(str(root), launch.environment.location)]
            status = follow(command, task, out, err, self._laid_out(launch, root), cwd=root / LIBRARY)
            task.cancellation.check()
            return Exit(status=128 - status if status < 0 else status, logs=_read_logs(root / LOGS) if status else {})

    def interact(self, launch: Launch, command: Callable[[str, str], Sequence[str]]) -> int:
        with scratch_folder(self.settings.cache) as root:
            environ = self._laid_out(launch, root)
            return subprocess.call(
                ["bash", root / ENTER, *command(str(root), launch.environment.location)],
                env=environ,
                cwd=root / LIBRARY,
            )

    def variables(self, launch: Launch, root: Path) -> dict[str, str]:
        environment = launch.environment
        own = launch.variables(str(root), environment.cache, launch.access.process_env)
        return {"CELL_BIN": str(Path(environment.location).parent)} | own

    def _laid_out(self, launch: Launch, root: Path) -> dict[str, str]:
        """Write the payload to `root`, and return the whole environment for it."""
        launch.payload.write(root)
        Path(launch.environment.cache).mkdir(parents=True, exist_ok=True)
        return self._inherited() | self.variables(launch, root)

    def _inherited(self) -> dict[str, str]:
        # The cell has a home of its own, and must still find what `pip install --user` put in the real one.
        return without_installer_settings(os.environ) | {"PYTHONUSERBASE": site.getuserbase()}

    def image_id(self, image: str) -> str | None:
        return None

    def installed(self, cell: Cell) -> dict[str, str] | None:
        return None

    def forget_cache(self, environment: Environment) -> None:
        shutil.rmtree(environment.cache, ignore_errors=True)

    def neighbours(self) -> list[Mapping[str, Any]]:
        return []

    def abandoned(self) -> Iterator[Leftover]:
        for folder in abandoned_folders(self.settings.cache):
            yield leftover_folder("working folder", folder)

    def outdated(self, keep: Sequence[Cell]) -> Iterator[Leftover]:
        for folder in (self.settings.cache / "dry-run").glob("*"):
            yield leftover_folder("dry run", folder)
        for folder in (self.settings.cache / "host").glob("*"):
            if folder.name.rpartition("-")[0] not in {cell.name for cell in keep}:
                yield leftover_folder("compile cache", folder)


def leftover_folder(what: str, folder: Path) -> Leftover:
    return Leftover(
        description=f"{what} {folder}", size=size_of(folder), remove=functools.partial(shutil.rmtree, folder)
    )


def _read_logs(folder: Path) -> dict[str, bytes]:
    logs, room = {}, MOST_LOG_BYTES
    for name, path in source_files(folder).items():
        with path.open("rb") as file:
            logs[name] = file.read(room)
        room -= len(logs[name])
    return logs
