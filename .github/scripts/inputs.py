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


def upgrades(packages: str) -> list[str]:
    """What the input `newest` adds to the installs of a cell that pins these packages."""
    if os.environ["NEWEST"] != "true":
        return []
    if not packages:
        fail("No package of this cell is pinned with =={version}, so newest moves none; name them in install.")
    return packages.split()
