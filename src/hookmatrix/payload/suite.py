"""The folder of tests that a cell runs, and the user's expectation files for it."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import tomli_w
from packaging.specifiers import SpecifierSet

from hookmatrix.errors import UsageError
from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.extra_cases import extra_case_files
from hookmatrix.payload.folders import entries_hash, entries_of
from hookmatrix.payload.libraries import library_files
from hookmatrix.payload.requirements import read_pyproject, read_requirements
from hookmatrix.results.model import LIBRARY_FOLDER
from hookmatrix.system import resources
from hookmatrix.system.files import from_here, short_hash, tree_hash
from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.protocol import expectation_file
from hookmatrix_cell.protocol.expectations import ExpectationError, ExpectationFile


@dataclass(frozen=True, kw_only=True)
class Suite:
    folder: Path
    files: Mapping[str, Path]
    expectations: Mapping[str, Path]
    """The user's files for the cell's framework, by their names in the payload."""
    scripts: Mapping[str, Path] = field(default_factory=dict)
    """The scripts of the causes in those files, by their names in the payload."""
    extra_cases: Mapping[str, Path] = field(default_factory=dict)
    """The files of the cases that run beside the hook suite, by their names within its folder."""
    libraries: Mapping[str, Path] = field(default_factory=dict)
    """The same for the cases of real libraries."""

    settings_above: Mapping[str, bytes] = field(default_factory=dict)
    """A pyproject.toml for the folder above a user's suite, by its name in the payload. It accepts findings."""

    @classmethod
    def of(cls, cell: Cell) -> Suite:
        folder = (cell.suite or resources.HOOK_SUITE).resolve()
        expectations = {}
        scripts = {}
        for index, file in enumerate(_expectations(cell)):
            path = Path(os.path.normpath(file.path.absolute()))
            script_paths = [cause.script_path for cause in file.causes.values() if cause.script_path]
            # A file and its scripts keep their places relative to each other.
            top = os.path.commonpath([path.parent, *script_paths])
            expectations[f"expectations/{index}/{path.relative_to(top).as_posix()}"] = file.path
            for script in script_paths:
                scripts[f"expectations/{index}/{script.relative_to(top).as_posix()}"] = script
        files = suite_files(folder)
        suite = cls(folder=folder, files=files, expectations=expectations, scripts=scripts)
        if not suite.builtin:
            return dataclasses.replace(suite, settings_above=_settings_above(folder))
        libraries = library_files(cell.framework) if cell.libraries else {}
        extra_cases = extra_case_files(cell.extra_cases, files | libraries)
        return dataclasses.replace(suite, libraries=libraries, extra_cases=extra_cases)

    @property
    def builtin(self) -> bool:
        return self.folder == resources.HOOK_SUITE

    @property
    def place(self) -> str:
        # The folder keeps its name, which is the name of the package if it is one.
        return f"suite/{self.folder.name}"

    @property
    def hash(self) -> str:
        return entries_hash(self.files)

    @property
    def expectations_hash(self) -> str | None:
        files = tree_hash({**self.expectations, **self.scripts}) if self.expectations else None
        if self.settings_above:
            return short_hash([files, self.settings_above])
        return files

    @property
    def extra_cases_hash(self) -> str | None:
        return entries_hash(self.extra_cases) if self.extra_cases else None

    @property
    def libraries_hash(self) -> str | None:
        return entries_hash(self.libraries) if self.libraries else None

    @property
    def user_code_hash(self) -> str:
        if self.builtin:
            return self.extra_cases_hash or ""
        return self.hash

    @property
    def user_paths(self) -> dict[str, str]:
        """The path by which the user knows the suite and each expectation file, by its name in the payload."""
        paths = {name: str(from_here(path)) for name, path in self.expectations.items()}
        paths |= {f"{self.place}/{name}": str(from_here(path)) for name, path in self.extra_cases.items()}
        if self.libraries:
            paths[f"{self.place}/{LIBRARY_FOLDER}"] = f"tests/{LIBRARY_FOLDER}"
        paths[self.place] = "tests/hooks" if self.builtin else str(from_here(self.folder))
        return paths

    @property
    def uses_hook_plugin(self) -> bool:
        """Other suites go without the plugin, whose options, such as --device, they may define themselves."""
        sources = (path for name, path in self.files.items() if name.endswith((".py", ".ini")) and path.is_file())
        return self.builtin or any(b"hookmatrix_cell" in path.read_bytes() for path in sources)

    @property
    def requirements(self) -> tuple[str, ...]:
        """The lines of the suite's own requirements.txt."""
        path = self.files.get("requirements.txt")
        if path is None:
            return ()
        return read_requirements(path)

    def relative(self, argument: str) -> str:
        """A pytest argument that names something in the suite from the user's folder, as seen from the suite."""
        path, separator, rest = argument.partition("::")
        if path.startswith(("-", "@")) or "/" not in path or not Path(path).resolve().is_relative_to(self.folder):
            return argument
        return Path(path).resolve().relative_to(self.folder).as_posix() + separator + rest


def suite_files(folder: Path) -> dict[str, Path]:
    """The folder as it is, apart from caches and the files that hookmatrix itself wrote there."""
    if not folder.is_dir():
        raise UsageError(f"the suite {folder} is not a folder; name a folder of pytest files")
    files = entries_of(folder)
    if not any(name.endswith(".py") for name in files):
        raise UsageError(f"the suite {folder} holds no Python file; name a folder of pytest files")
    return files


def _settings_above(folder: Path) -> dict[str, bytes]:
    """Only hookmatrix's table is taken from the project's file, since pytest would read its own there too."""
    files = (parent / "pyproject.toml" for parent in (folder, *folder.parents))
    nearest = next(filter(os.path.isfile, files), None)
    if nearest is None or nearest.parent == folder:
        return {}
    table = read_pyproject(nearest).get("tool", {}).get("hookmatrix")
    if table is None:
        return {}
    return {"suite/pyproject.toml": tomli_w.dumps({"tool": {"hookmatrix": table}}).encode()}


def _expectations(cell: Cell) -> list[ExpectationFile]:
    paths: list[Path] = []
    for path in cell.expectations:
        paths += sorted(path.glob("*.toml")) if path.is_dir() else [path]
    try:
        files = [
            expectation_file.read(path, FRAMEWORKS, SpecifierSet, custom_names=cell.custom_names) for path in paths
        ]
    except ExpectationError as error:
        raise UsageError(str(error)) from None
    return [file for file in files if file.framework == cell.framework]
