"""Run one job's nox session."""

import os
import shlex
import sys

from inputs import SCRIPTS, installs, upgrades, words


def main() -> None:
    os.environ["HOOKMATRIX_INSTALL"] = shlex.join([*installs(), *upgrades(os.environ["PACKAGES"])])
    nox = [sys.executable, str(SCRIPTS / "nox")]
    os.execv(sys.executable, [*nox, "-s", os.environ["CELL"], "--", *words("PYTEST_ARGS")])


if __name__ == "__main__":
    main()
