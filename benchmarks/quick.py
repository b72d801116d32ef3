"""What --quick saves, and what it still catches. It needs Docker, and makes torch's venv for the faults."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.cells import hookmatrix
from benchmarks.measuring import PROGRAMS, ROOT, Figure, Pairs

MOST_TIME = 0.2
LEAST_CAUGHT = 0.9


def quick(folder: Path, count: int) -> Iterator[Figure]:
    def run(*options: str) -> float:
        return hookmatrix("run", "torch_cpu", "--out", folder, *options)

    run()
    pairs = Pairs.of(count, lambda: run("--quick"), run)
    yield Figure("A warm torch_cpu with --quick", str(pairs), f"{MOST_TIME:.2f}x", pairs.ratio <= MOST_TIME)


def quick_faults(folder: Path, count: int) -> Iterator[Figure]:
    command = [PROGRAMS / "nox", "-s", "faults(torch)", "--", "--quick"]
    variables = os.environ | {"NOX_SCRIPT_MODE": "none"}
    # A fault that survives makes the status 1, so only the summary shows that the run came to its end.
    ended = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, check=False)
    output = ended.stdout + ended.stderr
    summary = re.search(r"caught (\d+) of (\d+) faults", output)
    if summary is None:
        sys.exit(f"{command} exited with {ended.returncode}:\n{output[-3000:]}")
    caught, planted = map(int, summary.groups())
    measured = f"{caught} of {planted}: {caught / planted:.0%}"
    met = caught / planted >= LEAST_CAUGHT
    yield Figure("Faults in torch that --quick catches, of those held out", measured, f"{LEAST_CAUGHT:.0%}", met)
