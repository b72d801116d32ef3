"""Print the jobs, each with all that run_cell.py will ask of its cell."""

import json
import os
import shlex
import subprocess
import sys
from typing import Any

from inputs import SCRIPTS, installs, upgrades, words


def list_jobs(cells: list[str], wanted: list[str]) -> list[dict[str, Any]]:
    command = [sys.executable, str(SCRIPTS / "hookmatrix"), "list", "--github", "--devices", os.environ["DEVICES"]]
    environ = os.environ | {"HOOKMATRIX_INSTALL": shlex.join(wanted)}
    done = subprocess.run([*command, *cells, "--", *words("PYTEST_ARGS")], env=environ, stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(done.returncode)
    return json.loads(done.stdout)["include"]


def main() -> None:
    jobs = list_jobs(os.environ["CELLS"].replace(",", " ").split(), installs())
    # A cell that moves to newer releases has installs of its own.
    moved = {job["id"]: upgrades(job["packages"], job["libraries"]) for job in jobs}
    terms = {cell: list_jobs([cell], [*installs(), *names])[0]["terms"] for cell, names in moved.items() if names}
    for job in jobs:
        job["terms"] = terms.get(job["id"], job["terms"])
    print(json.dumps({"include": jobs}, separators=(",", ":")))


if __name__ == "__main__":
    main()
