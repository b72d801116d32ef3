"""What `hookmatrix watch` costs a small transformer. BENCH_PYTHON names an interpreter with torch."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import PROGRAMS, ROOT, Figure, Pairs, measure

PROGRAM = ROOT / "benchmarks/watched_transformer.py"
TARGETS = {"training": 1.1, "generation of 4 sequences": 1.3, "generation of 1 sequence": 1.3}


def watch(folder: Path, count: int) -> Iterator[Figure]:
    """CPU time of the loops, on one thread."""
    python = os.environ.get("BENCH_PYTHON") or _python_of_torch_cpu(folder)
    watching = (PROGRAMS / "hookmatrix", "watch", "--python", python)

    def run(*command: object, work: str) -> dict[str, float]:
        measure(*command, PROGRAM, work, folder / "figures.json", OMP_NUM_THREADS=1)
        return json.loads((folder / "figures.json").read_text())

    watched, plain = [], []
    for index in range(count):
        for figures, command in [(watched, watching), (plain, [python])][:: -1 if index % 2 else 1]:
            figures.append(run(*command, work="time"))
    for name, target in TARGETS.items():
        pairs = Pairs([each[name] for each in watched], [each[name] for each in plain])
        yield Figure(f"Watched {name}", str(pairs), f"{target}x", pairs.ratio <= target)

    memory = run(*watching, work="memory")
    measured = f"{memory['blocks']:+} allocations in {memory['steps']} steps"
    yield Figure("Watched memory", measured, "fewer than one a step", memory["blocks"] < memory["steps"])


def _python_of_torch_cpu(folder: Path) -> str:
    command = [PROGRAMS / "hookmatrix", "shell", "torch_cpu", "--engine=venv"]
    typed = f"python -c 'import sys; print(sys.executable)' >{folder}/python\n"
    subprocess.run(command, input=typed, text=True, cwd=ROOT, check=True, capture_output=True)
    return (folder / "python").read_text().strip()
