"""The user's cases that run beside the hook suite. In the cell they lie inside its folder."""

from __future__ import annotations

import fnmatch
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from hookmatrix.errors import UsageError
from hookmatrix.payload.folders import entries_of

_TEST_FILES = "test_*.py"


def extra_case_files(paths: Sequence[Path], suite_names: Collection[str]) -> dict[str, Path]:
    """The files, by their names within the suite's folder."""
    files: dict[str, Path] = {}
    modules = {PurePosixPath(name).name for name in suite_names}
    for index, path in enumerate(paths):
        found = _files_of(path.resolve())
        tests = [name for name in found if fnmatch.fnmatchcase(PurePosixPath(name).name, _TEST_FILES)]
        if not tests:
            raise UsageError(f"extra_cases: {path} holds no file named {_TEST_FILES}; check the path")
        for name in map(PurePosixPath, tests):
            in_package = str(name.with_name("__init__.py")) in found
            # Outside a package, pytest imports a file by its name alone.
            if name.name in modules and not in_package:
                raise UsageError(f"extra_cases: another file of cases has the name of {found[str(name)]}; rename it")
            modules.add(name.name)
        files |= {f"extra/{index}/{name}": file for name, file in found.items()}
    return files


def _files_of(path: Path) -> dict[str, Path]:
    if path.is_file():
        return {path.name: path}
    if not path.is_dir():
        raise UsageError(f"extra_cases: there is no {path}; give a folder or a file, relative to the matrix file")
    # The folder keeps its name, which is the name of the package if it is one.
    return {f"{path.name}/{name}": file for name, file in entries_of(path).items()}
