"""The workflow's inputs, read alike for the plan and for its jobs. They arrive in variables and never meet a shell."""

import os
import shlex
import sys
from pathlib import Path
from typing import NoReturn

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"


def fail(message: str) -> NoReturn:
    print(f"::error title=hookmatrix::{message}", file=sys.stderr)
    sys.exit(2)


def words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ[variable])
    except ValueError as error:
        fail(f"The input {variable.lower().replace('_', '-')} is not shell words ({error}); mend its quotes.")


def installs() -> list[str]:
    """Asking for another build and getting none is an error: the cell would pass on the pinned release."""
    wanted = words("INSTALL")
    if folder := os.environ["WHEELS"]:
        if not (wheels := sorted(Path(folder).rglob("*.whl"))):
            fail("The artifact named by wheel-artifact holds no .whl file; upload the built wheel under that name.")
        wanted += map(str, wheels)
    return wanted


def upgrades(packages: str, libraries: str) -> list[str]:
    """What the inputs `newest` and `newest-libraries` add to the installs of a cell that pins these names."""
    names = []
    if os.environ["NEWEST"] == "true":
        names += packages.split()
    if os.environ["NEWEST_LIBRARIES"] == "true":
        names += libraries.split()
    return names
