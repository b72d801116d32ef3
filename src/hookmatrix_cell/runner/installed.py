"""Check that the tests import what --install put in the cell, and no other copy of it."""

from __future__ import annotations

import filecmp
import functools
import importlib.util
import json
import sys
from pathlib import Path

import pytest

from hookmatrix_cell.protocol import events
from hookmatrix_cell.runner.channel import Send

_RECORD = "hookmatrix-installed.json"
"""In an overlay's prefix. For each package that --install named, it gives the file of each module."""


class InstalledCheck:
    """A pytest plugin. pytest and the tests add to the import path as they go, so it looks again after each step."""

    def __init__(self, send: Send) -> None:
        self.send = send
        record = Path(sys.prefix, _RECORD)
        self.in_overlay = record.exists()
        self.packages: dict[str, dict[str, str]] = {}
        if self.in_overlay:
            self.packages = json.loads(record.read_text(encoding="utf-8"))
        self._reported = False

    def check_importable(self) -> None:
        """Raise RuntimeError if an import would find another copy."""
        for package, modules in self.packages.items():
            for module, file in modules.items():
                # A module in a folder without __init__.py may be a stray script, so it counts only once imported.
                if "." not in module:
                    spec = importlib.util.find_spec(module)
                    _compare(package, module, file, spec.origin if spec else None)

    def pytest_collection_finish(self) -> None:
        self._check_imported()

    def pytest_runtest_logreport(self) -> None:
        self._check_imported()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        """Before fixtures put `sys.modules` back."""
        self._check_imported()

    def _check_imported(self) -> None:
        if self._reported:
            return
        try:
            for package, modules in self.packages.items():
                for module, file in modules.items():
                    # A test may put a mock in a module's place, and a mock has no file.
                    found = getattr(sys.modules.get(module), "__file__", None)
                    if isinstance(found, str):
                        _compare(package, module, file, found)
        except RuntimeError as error:
            self._reported = True
            self.send(events.Problem(message=str(error)))


def _compare(package: str, module: str, installed: str, found: str | None) -> None:
    if found is None or not _same_code(installed, found):
        raise RuntimeError(
            f"{package} was installed as {installed}, but `import {module}` finds {found}, which differs; "
            "keep that copy off the import path, for example by naming only the tests' folder with --suite"
        )


@functools.cache
def _same_code(installed: str, found: str) -> bool:
    """An exact copy will do, as in `--install . --suite .`."""
    one, other = Path(installed).resolve(), Path(found).resolve()
    if one == other:
        return True
    if one.name != other.name or not other.is_file():
        return False
    if one.stem != "__init__":
        return filecmp.cmp(one, other, shallow=False)
    names = _file_names(one.parent)
    if names != _file_names(other.parent):
        return False
    return all(filecmp.cmp(one.parent / name, other.parent / name, shallow=False) for name in names)


def _file_names(folder: Path) -> set[Path]:
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in files if "__pycache__" not in path.parts}
