"""Run cells in cached virtual environments, made with uv."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import uv
from packaging.utils import canonicalize_name

from hookmatrix.engines.base import Environment, Leftover
from hookmatrix.engines.local.host import HostEngine, leftover_folder
from hookmatrix.engines.local.needs import check_needs
from hookmatrix.errors import CellError
from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.installs import Overlay
from hookmatrix.system.files import short_hash
from hookmatrix.system.locks import is_held, locked
from hookmatrix.system.processes import run_step
from hookmatrix.system.redaction import without_login
from hookmatrix.system.task import Task

_CONSTRAINTS = "constraints.txt"
_INVENTORY = "inventory.json"
"""The size of every installed file. It is written last, so it also marks a finished install."""


class VenvEngine(HostEngine):
    name = "venv"

    @property
    def description(self) -> str:
        return f"virtual environments in {self.settings.cache / 'venvs'}"

    def check(self, cell: Cell) -> None:
        if not cell.packages:
            raise CellError(f'{cell.id} has only a ready-made image; use a container engine, or give it "packages"')
        installed = self.folder(cell) / "env/bin/python"
        check_needs(cell, str(installed) if installed.exists() else _find_python(cell))

    def folder(self, cell: Cell) -> Path:
        cell = cell.filled(arch=self.platform.machine)
        sources = [
            without_login(text) for text in (*cell.requirements, *cell.constraints, *sorted(cell.indexes.values()))
        ]
        return self.settings.cache / "venvs" / f"{cell.name}-{short_hash([_python(cell), str(self.platform), sources])}"

    def setup_commands(self, cell: Cell) -> list[list[str]]:
        program, prefix = uv.find_uv_bin(), self.folder(cell) / "env"
        options = [f"--python={prefix}", "--compile-bytecode", *self.sources(cell, cell.requirements).uv_arguments()]
        options += [f"--constraints={self.folder(cell) / _CONSTRAINTS}"] if cell.constraints else []
        return [
            [program, "venv", "--no-project", "--clear", f"--python={_python(cell)}", str(prefix)],
            [program, "pip", "install", *options, *cell.requirements],
        ]

    def located(self, cell: Cell) -> Environment:
        folder = self.folder(cell)
        return Environment(location=str(folder / "env/bin/python"), cache=str(folder / "cache"))

    @contextlib.contextmanager
    def _base(self, cell: Cell, overlay: Overlay, task: Task) -> Iterator[Environment]:
        folder = self.folder(cell)
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder, shared=True):
            with locked(folder / "make.lock", task.waiter(f"waiting for another run to make {folder}")):
                finished = (folder / _INVENTORY).exists()
                damage = _damage(folder) if finished else None
                if finished and not damage:
                    task.say(f"reusing {folder}")
                else:
                    self._install(cell, folder, damage, task)
            yield self.located(cell)

    def _install(self, cell: Cell, folder: Path, damage: str | None, task: Task) -> None:
        task.enter("build")
        task.say(f"building {folder}" + (f" again: {damage}" if damage else ""))
        sources = self.sources(cell, cell.requirements)
        for note in sources.notes:
            task.say(note)
        (folder / _INVENTORY).unlink(missing_ok=True)
        shutil.rmtree(folder / "env", ignore_errors=True)
        (folder / _CONSTRAINTS).write_text("\n".join(cell.constraints))
        # uv links files from its own cache, so what is damaged here may be damaged there.
        environ = self._inherited() | sources.uv_variables() | ({"UV_NO_CACHE": "1"} if damage else {})
        for command in self.setup_commands(cell):
            run_step("the install", command, task, environ)
        _add_python_config(folder / "env/bin")
        draft = folder / f"{_INVENTORY}.draft"
        draft.write_text(json.dumps(_sizes(folder)))
        draft.replace(folder / _INVENTORY)

    def installed(self, cell: Cell) -> dict[str, str] | None:
        folders = self.folder(cell).glob("env/lib/python*/site-packages/*.dist-info")
        return {canonicalize_name(name): version for name, _, version in (path.stem.partition("-") for path in folders)}

    def _inherited(self) -> dict[str, str]:
        foreign = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX")
        return {name: value for name, value in super()._inherited().items() if name not in foreign}

    def outdated(self, keep: Sequence[Cell]) -> Iterator[Leftover]:
        yield from super().outdated(keep)
        current = {self.folder(cell) for cell in keep}
        for folder in (self.settings.cache / "venvs").glob("*"):
            if folder not in current and not is_held(folder):
                yield leftover_folder("environment", folder)


def _python(cell: Cell) -> str:
    return cell.python or f"{sys.version_info.major}.{sys.version_info.minor}"


def _find_python(cell: Cell) -> str | None:
    command = [uv.find_uv_bin(), "python", "find", "--no-project", "--no-config", _python(cell)]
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
