"""The cases of real libraries. With --libraries they lie inside the hook suite's folder."""

from __future__ import annotations

from pathlib import Path

from hookmatrix.payload.folders import entries_of
from hookmatrix.payload.requirements import read_requirements
from hookmatrix.results.model import LIBRARY_FOLDER
from hookmatrix.system import resources


def library_files(framework: str) -> dict[str, Path]:
    """The files, by their names within the suite's folder. Empty if the framework has no such cases."""
    if not _pins_file(framework).exists():
        return {}
    files = entries_of(resources.LIBRARY_SUITE)
    files.pop("pytest.ini", None)  # the hook suite's settings hold for them too
    return {f"{LIBRARY_FOLDER}/{name}": path for name, path in files.items()}


def library_pins(framework: str) -> tuple[str, ...]:
    path = _pins_file(framework)
    if not path.exists():
        return ()
    return read_requirements(path)


def _pins_file(framework: str) -> Path:
    """Each framework that has cases has this file, even if it needs no package."""
    return resources.LIBRARY_SUITE / "requirements" / f"{framework}.txt"
