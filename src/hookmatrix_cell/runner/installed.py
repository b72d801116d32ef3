"""Check that the tests import what --install put in the cell, and no other copy of it."""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from pathlib import Path

import pytest

from hookmatrix_cell.protocol import events
from hookmatrix_cell.runner.channel import Send

_RECORD = "hookmatrix-installed.json"
"""In an overlay's prefix. For each package that --install named, it gives the file of each module."""
_WATCHER = "_hookmatrix_imports"
"""docker/overlay_imports.py, which runs in every process of an overlay."""


class InstalledCheck:
    """A pytest plugin. pytest and the tests add to the import path as they go, so it looks again after each step."""

    def __init__(self, send: Send, root: Path) -> None:
        self.send = send
        record = Path(sys.prefix, _RECORD)
        self.in_overlay = record.exists()
        self.packages: dict[str, dict[str, str]] = {}
        self._notes = root.absolute() / "other-copies.txt"
        if self.in_overlay:
            self.packages = json.loads(record.read_text(encoding="utf-8"))
            self._watcher = importlib.import_module(_WATCHER)
            os.environ[self._watcher.NOTES] = str(self._notes)
        self._reported = False

    def check_importable(self) -> None:
        """Raise RuntimeError if an import would find another copy."""
        self._reported = True  # by the caller, if this raises
        for package, modules in self.packages.items():
            for module, file in modules.items():
                # A module in a folder without __init__.py may be a stray script, so it counts only once imported.
                if "." not in module:
                    spec = importlib.util.find_spec(module)
                    self._compare(package, module, file, spec.origin if spec else None)
        self._reported = False

    def pytest_collection_finish(self) -> None:
        self._check_imported()

    def pytest_runtest_logreport(self) -> None:
        self._check_imported()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        """Before fixtures put `sys.modules` back."""
        self._check_imported()

    def pytest_unconfigure(self) -> None:
        self._check_imported()

    def _check_imported(self) -> None:
        if self._reported or not self.packages:
            return
        try:
            # The watcher does not see what pytest imports itself, such as a plug-in.
            for package, modules in self.packages.items():
                for module, file in modules.items():
                    # A test may put a mock in a module's place, and a mock has no file.
                    found = getattr(sys.modules.get(module), "__file__", None)
                    if isinstance(found, str):
                        self._compare(package, module, file, found)
            self._check_notes()
        except RuntimeError as error:
            self._reported = True
            self.send(events.Problem(message=str(error)))

    def _check_notes(self) -> None:
        # Not `exists`, which tests often mock.
        if os.access(self._notes, os.F_OK):
            first_line = self._notes.read_text(encoding="utf-8").partition("\n")[0]
            if first_line:
                raise RuntimeError(first_line)

    def _compare(self, package: str, module: str, installed: str, found: str | None) -> None:
        message = self._watcher.difference(package, module, installed, found)
        if message:
            raise RuntimeError(message)
