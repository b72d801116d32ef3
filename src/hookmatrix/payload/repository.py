"""What to install and to run for a repository, as `init` finds it there."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from hookmatrix.errors import UsageError
from hookmatrix.payload.folders import entries_of
from hookmatrix.payload.project import Project
from hookmatrix.payload.requirements import read_requirements
from hookmatrix.results.model import with_extras
from hookmatrix_cell.frameworks import FRAMEWORKS

_NAMES_FOR_TESTS = ("test", "tests", "testing", "dev")
"""Of extras, dependency groups, folders and files, the likeliest first."""
_LISTS = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt")
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
_PYTEST_FILES = ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
_IMPORT = re.compile(rb"(?m)^\s*(?:import|from)\s+(\w+)")


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.passed_over: list[str] = []
        """What could not be used, and why."""
        self.suite: str | None = None
        self.installs: list[str] = []
        try:
            self.project = Project(folder)
            entries = entries_of(folder)
        except UsageError as error:
            self.passed_over.append(f"the repository's package and tests: {error}")
            return
        self.sources = {name: path for name, path in entries.items() if name.endswith(".py") and path.is_file()}
        self.tests = [name for name, path in self.sources.items() if _TEST_FILE.fullmatch(path.name)]
        self.suite = self._suite()
        self.installs = list(self._installs())

    @property
    def frameworks(self) -> list[str]:
        """Those that its code imports."""
        imported = {name.decode() for path in self.sources.values() for name in _IMPORT.findall(path.read_bytes())}
        return [name for name in FRAMEWORKS if name in imported]

    def _suite(self) -> str | None:
        """The tests' folder if they need nothing outside it, since that is less to copy. Else the whole repository."""
        if not self.tests:
            return None
        tops = {name.partition("/")[0] for name in self.tests}
        folder = next((name for name in _NAMES_FOR_TESTS if name in tops), None)
        if folder is None or not self.project.is_package or self._has_pytest_settings():
            return "."
        own_path = re.compile(rf"""["'](\./)?{folder}/""".encode())
        if any(
            own_path.search(path.read_bytes()) for name, path in self.sources.items() if name.startswith(f"{folder}/")
        ):
            return "."
        return folder

    def _has_pytest_settings(self) -> bool:
        tox = self.folder / "tox.ini"
        return (
            any((self.folder / name).exists() for name in _PYTEST_FILES)
            or "pytest" in self.project.pyproject.get("tool", {})
            or self.project.setup_cfg.has_section("tool:pytest")
            or (tox.is_file() and b"[pytest]" in tox.read_bytes())
        )

    def _installs(self) -> Iterator[str]:
        """The package, and the first thing that says what its tests need: an extra, a dependency group or a file."""
        extras = self.project.extras
        groups = self.project.pyproject.get("dependency-groups", {})
        extra: list[str] = []
        lists: list[str] = []
        for name in _NAMES_FOR_TESTS if self.suite else ():
            if name in extras:
                extra = [name]
            elif name in groups:
                lists = [with_extras("pyproject.toml", [name])]
            else:
                lists = [pattern.format(name) for pattern in _LISTS if self._is_usable(pattern.format(name))]
            if extra or lists:
                break
        if self.project.is_package:
            yield with_extras(".", extra)
        yield from lists

    def _is_usable(self, name: str) -> bool:
        if not (self.folder / name).is_file():
            return False
        try:
            read_requirements(self.folder / name)
        except UsageError as error:
            self.passed_over.append(str(error))
            return False
        return True
