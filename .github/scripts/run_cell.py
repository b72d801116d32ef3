"""Run one job's nox session. The workflow's inputs arrive in variables and never pass through a shell."""

import os
import shlex
import sys
from pathlib import Path
from typing import NoReturn

NOX = Path(__file__).resolve().parents[2] / "scripts" / "nox"


def fail(message: str) -> NoReturn:
    print(f"::error title=hookmatrix::{message}")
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
    if os.environ["NEWEST"] == "true":
        if not (packages := words("PACKAGES")):
            fail("No package of this cell is pinned with =={version}, so newest moves none; name them in install.")
        wanted += packages
    return wanted


def main() -> None:
    os.environ["HOOKMATRIX_INSTALL"] = shlex.join(installs())
    os.execv(sys.executable, [sys.executable, str(NOX), "-s", os.environ["CELL"], "--", *words("PYTEST_ARGS")])


if __name__ == "__main__":
    main()
