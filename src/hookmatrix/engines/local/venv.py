"""Run cells in cached virtual environments, made with uv."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import uv
from packaging.utils import canonicalize_name

from hookmatrix.engines.base import Environment
from hookmatrix.engines.local.host import HostEngine, local_info
from hookmatrix.engines.local.needs import check_needs
from hookmatrix.engines.local.planner import VenvPlanner, python_version
from hookmatrix.errors import CellError
from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.installs import Overlay
from hookmatrix.settings import Settings
from hookmatrix.system.files import replace_files
from hookmatrix.system.locks import locked
from hookmatrix.system.scratch import scratch_folder
from hookmatrix.system.task import Task

USE_LOCK = "use.lock"
_INVENTORY = "inventory.json"
"""The size of every installed file. It is written last, so it also marks a finished install."""


class VenvEngine(HostEngine):
    planner: VenvPlanner

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.planner = VenvPlanner(settings)
        self.info = local_info("venv", f"virtual environments in {settings.cache / 'venvs'}", settings)

    def check(self, cell: Cell) -> None:
        if not cell.packages:
            raise CellError(f'{cell.id} has only a ready-made image; use a container engine, or give it "packages"')
        python = self.planner.base(cell).location
        check_needs(cell, python if Path(python).exists() else _find_python(cell))

    @contextlib.contextmanager
    def _base(self, cell: Cell, overlay: Overlay, task: Task) -> Iterator[Environment]:
        home = self.planner.home(cell)
        home.mkdir(parents=True, exist_ok=True)
        with locked(home / USE_LOCK, shared=True):
            with locked(home / "make.lock", task.waiter(f"waiting for another run to make {home}")):
                finished = (home / _INVENTORY).exists()
                damage = _damage(home) if finished else None
                if finished and not damage:
                    task.say(f"reusing {home}")
                else:
                    self._make(cell, home, damage, task)
            yield self.planner.base(cell)

    def _make(self, cell: Cell, home: Path, damage: str | None, task: Task) -> None:
        task.enter("build")
        task.say(f"building {home} again: {damage}" if damage else f"building {home}")
        (home / _INVENTORY).unlink(missing_ok=True)
        shutil.rmtree(home / "env", ignore_errors=True)
        # uv links files from its own cache, so what is damaged here may be damaged there.
        variables = {"UV_NO_CACHE": "1"} if damage else {}
        with scratch_folder(self.settings.cache) as folder:
            self._install(self.planner.build_base(cell, folder), task, variables)
        _add_python_config(home / "env/bin")
        replace_files(home, {_INVENTORY: json.dumps(_sizes(home)).encode()})

    def _inherited(self) -> dict[str, str]:
        foreign = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX")
        return {name: value for name, value in super()._inherited().items() if name not in foreign}


def installed_packages(cell: Cell, settings: Settings) -> dict[str, str]:
    """The packages in the cell's virtual environment, if it has one, read without running it."""
    packages: dict[str, str] = {}
    for path in VenvPlanner(settings).home(cell).glob("env/lib/python*/site-packages/*.dist-info"):
        name, _, version = path.stem.partition("-")
        packages[canonicalize_name(name)] = version
    return packages


def _find_python(cell: Cell) -> str | None:
    command = [uv.find_uv_bin(), "python", "find", "--no-project", "--no-config", python_version(cell)]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def _add_python_config(programs: Path) -> None:
    """Jittor looks for python3.X-config beside the interpreter. Through a link it would give the wrong prefix."""
    config = Path(f"{(programs / 'python').resolve()}-config")
    if config.exists():
        (programs / config.name).write_text(f'#!/bin/sh\nexec {shlex.quote(str(config))} "$@"\n')
        (programs / config.name).chmod(0o755)


def _sizes(folder: Path) -> dict[str, int]:
    walk = (entry for entry in os.walk(folder / "env") if not entry[0].endswith("__pycache__"))
    paths = (Path(parent, name) for parent, _, names in walk for name in names)
    return {str(path.relative_to(folder)): path.stat().st_size for path in paths}


def _damage(folder: Path) -> str | None:
    try:
        for name, size in json.loads((folder / _INVENTORY).read_text()).items():
            if os.stat(f"{folder}/{name}").st_size != size:  # noqa: PTH116  (a Path for each would triple the time)
                return f"{name} has changed"
    except FileNotFoundError as error:
        return f"{error.filename} is gone"
    except ValueError:
        return f"{_INVENTORY} is unreadable"
    return None
