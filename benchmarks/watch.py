"""What `hookmatrix watch` costs a small transformer. BENCH_PYTHON names an interpreter with torch."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import PROGRAMS, ROOT, Figure, Pairs, measure

PROGRAM = ROOT / "benchmarks/watched_transformer.py"
MOST_GROWTH = 1.0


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
    for name, target in (("training", 1.1), ("generation", 1.3)):
        pairs = Pairs([each[name] for each in watched], [each[name] for each in plain])
        yield Figure(f"Watched {name}", str(pairs), f"{target}x", pairs.ratio <= target)

    memory = run(*watching, work="memory")
    measured = f"{memory['megabytes']:+.2f} MB in {memory['steps']} steps"
    yield Figure("Watched memory", measured, f"{MOST_GROWTH} MB", memory["megabytes"] <= MOST_GROWTH)


def _python_of_torch_cpu(folder: Path) -> str:
    command = [PROGRAMS / "hookmatrix", "shell", "torch_cpu", "--engine=venv"]
    typed = f"python -c 'import sys; print(sys.executable)' >{folder}/python\n"
    subprocess.run(command, input=typed, text=True, cwd=ROOT, check=True, capture_output=True)
    return (folder / "python").read_text().strip()
