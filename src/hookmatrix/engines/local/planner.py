"""The commands that set a cell up and start it outside a container."""

from __future__ import annotations

import dataclasses
import importlib.util
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import uv

from hookmatrix.engines.base import Build, Environment, Launch, runner_command
from hookmatrix.matrix.cell import Cell
from hookmatrix.mirrors.discovery import user_sources
from hookmatrix.mirrors.sources import Sources
from hookmatrix.mirrors.wheels import Target, local_packages, with_vendor_indexes
from hookmatrix.payload.contents import ENTER, LIBRARY, TEMPORARY
from hookmatrix.payload.installs import Overlay
from hookmatrix.settings import Settings
from hookmatrix.system.files import short_hash
from hookmatrix.system.platforms import Platform
from hookmatrix.system.processes import Step
from hookmatrix.system.redaction import has_login, remember, without_login


class HostPlanner:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.platform = Platform.host()
        self.python = str(settings.host_python or sys.executable)

    def base(self, cell: Cell) -> Environment:
        cache = self.settings.cache / "host" / f"{cell.name}-{short_hash(self.python)}"
        return Environment(location=self.python, cache=str(cache))

    def build_base(self, cell: Cell, folder: Path) -> Build:
        return Build()

    def overlaid(self, cell: Cell, base: Environment, overlay: Overlay, folder: Path) -> Environment:
        return dataclasses.replace(base, location=str(folder / "env/bin/python"))

    def build_overlay(self, cell: Cell, base: Environment, overlay: Overlay, folder: Path) -> Build:
        """With pip, which sees the packages behind an overlay. uv would install them all again."""
        overlay.stage(folder)
        pip = importlib.util.find_spec("pip")
        assert pip
        sources = self._sources(cell, overlay.resolving(cell.requirements))
        variables = sources.pip_variables()
        variables["PIP_CONFIG_FILE"] = os.devnull
        variables["OVERLAY_PIP"] = str(Path(str(pip.origin)).with_name("__pip-runner__.py"))
        command = [base.location, *(str(folder / name) for name in ("overlay.py", "env", "specs.json"))]
        return Build(steps=[Step(command=command, variables=variables)], notes=sources.notes)

    def launch(self, launch: Launch, folder: Path, command: Sequence[str] = ()) -> Step:
        """`command` takes the place of the runner."""
        root, python = str(folder), launch.environment.location
        launch.payload.write(folder)
        # Inductor, for one, keeps its cache in TMPDIR by default.
        variables = {"CELL_BIN": str(Path(python).parent), "TMPDIR": str(folder / TEMPORARY)}
        variables |= launch.variables(root, launch.environment.cache, launch.access.process_env)
        command = launch.with_caches(root, python, command or runner_command(root, python))
        return Step(command=["bash", str(folder / ENTER), *command], variables=variables, folder=folder / LIBRARY)

    def _sources(self, cell: Cell, requirements: Iterable[str]) -> Sources:
        at_hand = local_packages(user_sources(), requirements, Target(self.platform, cell.python))
        return with_vendor_indexes(user_sources(), cell.indexes, at_hand.values())


class VenvPlanner(HostPlanner):
    def home(self, cell: Cell) -> Path:
        """The folder of the cell's virtual environment and its compile caches."""
        cell = cell.filled(arch=self.platform.machine)
        sources = [*cell.requirements, *cell.constraints, *sorted(cell.indexes.values())]
        inputs = [python_version(cell), str(self.platform), list(map(without_login, sources))]
        return self.settings.cache / "venvs" / f"{cell.name}-{short_hash(inputs)}"

    def base(self, cell: Cell) -> Environment:
        home = self.home(cell)
        return Environment(location=str(home / "env/bin/python"), cache=str(home / "cache"))

    def build_base(self, cell: Cell, folder: Path) -> Build:
        program = uv.find_uv_bin()
        prefix = self.home(cell) / "env"
        sources = self._sources(cell, cell.requirements)
        create = [program, "venv", "--no-project", "--clear", f"--python={python_version(cell)}", str(prefix)]
        install = [program, "pip", "install", f"--python={prefix}", "--compile-bytecode", *sources.uv_arguments()]
        install += [requirement for requirement in cell.requirements if not has_login(requirement)]
        # A process listing would show a login on the command line.
        files = {"requirements": list(filter(has_login, cell.requirements)), "constraints": list(cell.constraints)}
        for name, lines in files.items():
            if lines:
                remember("\n".join(lines))
                folder.mkdir(exist_ok=True)
                (folder / f"{name}.txt").write_text("\n".join(lines), encoding="utf-8")
                install.append(f"--{name}={(folder / f'{name}.txt').as_uri()}")
        steps = [Step(command=command, variables=sources.uv_variables()) for command in (create, install)]
        return Build(steps=steps, notes=sources.notes)


def python_version(cell: Cell) -> str:
    return cell.python or f"{sys.version_info.major}.{sys.version_info.minor}"
