"""Hints for failures that come from how the user set a run up, and not from the code under test."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from hookmatrix.payload.contents import HOME
from hookmatrix.system.files import portable

_MISSING_FILE = re.compile(r"No such file or directory: '([^']+)'|FileNotFoundError: (\S+) not found")
_MISSING_OPERATOR = re.compile(r"operator (torch\w+)::\w+ does not exist")


def hints(failures: str, suite: Path, packages: Mapping[str, str]) -> list[str]:
    """`failures` is the text of all that went wrong in a cell, and `packages` what the cell had installed."""
    found = [*_other_build(failures, packages), *_files_left_behind(failures, suite)]
    return [f"Hint: {hint}" for hint in found]


def _other_build(failures: str, packages: Mapping[str, str]) -> Iterator[str]:
    match = _MISSING_OPERATOR.search(failures)
    if not match or match[1] not in packages or "torch" not in packages:
        return
    name = match[1]
    release, _, own_build = packages[name].partition("+")
    build = packages["torch"].partition("+")[2]
    cause = f"{name} {packages[name]} was built for another torch than the cell's {packages['torch']}"
    if not build or build == own_build:
        yield f"{cause}; install the release of {name} that goes with it."
        return
    yield (
        f"{cause}. Ask for {name}=={release}+{build}, and put that wheel in a find-links folder, "
        f"or give {name} the same address as torch under `indexes` in the matrix."
    )


def _files_left_behind(failures: str, suite: Path) -> Iterator[str]:
    """One hint, for the first file that the cell missed and the user has."""
    names = dict.fromkeys(match[1] or match[2] for match in _MISSING_FILE.finditer(failures))
    for name in names:
        hint = _missing_file(name, suite)
        if hint:
            yield hint
            return


def _missing_file(name: str, suite: Path) -> str | None:
    mount = "add its folder to `mounts` in the matrix, as /HOST:/TARGET, and point the tests to it with `env`"
    if name.startswith("/") and _exists(Path(name)):
        return f"{name} is on this machine, and a container does not see it; {mount}."
    _, in_home, below_home = name.rpartition(f"/{HOME}/")
    if in_home and _exists(Path.home() / below_home):
        return f"~/{below_home} is in your home folder, and a cell has an empty one of its own; {mount}."
    if _is_in_project(name, suite):
        return (
            f"the tests did not find {name}. Only the folder {suite.name} is copied into a cell, and they start "
            "inside it. Name the project's folder as the suite, and the tests after it: "
            f"--suite . -- {portable(suite)}"
        )
    return None


def _is_in_project(name: str, suite: Path) -> bool:
    """Whether the file would have been found if the tests had run in the user's project."""
    if name.startswith("/"):
        # The suite's copy lies in a folder named suite, which stands for the parent of the original.
        original = suite.parent / (name.rpartition("/suite/")[2])
    elif _exists(Path(name)) and Path.cwd().resolve() != suite:
        return True
    else:
        original = Path(os.path.normpath(suite / name))
    return _exists(original) and not original.is_relative_to(suite)


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110  (Path.exists raises on an overlong name, and below a closed folder)
