"""Run one job's nox session."""

import os
import shlex
import sys

from inputs import SCRIPTS, fail, installs, upgrades, words


def main() -> None:
    packages = os.environ["PACKAGES"]
    if os.environ["NEWEST"] == "true" and not packages:
        fail("No package of this cell is pinned with =={version}, so newest moves none; name them in install.")
    os.environ["HOOKMATRIX_INSTALL"] = shlex.join([*installs(), *upgrades(packages, os.environ["LIBRARIES"])])
    nox = [sys.executable, str(SCRIPTS / "nox")]
    os.execv(sys.executable, [*nox, "-s", os.environ["CELL"], "--", *words("PYTEST_ARGS")])


if __name__ == "__main__":
    main()
