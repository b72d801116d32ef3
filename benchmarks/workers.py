"""What workers gain: measured on this machine's cores, and simulated for more."""

from __future__ import annotations

import heapq
import json
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from benchmarks.cells import CELL, CPU_CELLS, hookmatrix, plain_pytest
from benchmarks.measuring import ROOT, Figure, Pairs, measure
from hookmatrix.run.preparation import CASES_PER_WORKER
from hookmatrix_cell.runner.record import take_portion

CORES = (2, 16, 128)


def workers(folder: Path, count: int) -> Iterator[Figure]:
    """It builds an image of its own, which has pytest-xdist."""
    matrix = folder / "matrix.yaml"
    matrix.write_text((ROOT / "matrix.yaml").read_text().replace("test_packages: [", "test_packages: [pytest-xdist, "))
    with mock.patch.dict(os.environ, HOOKMATRIX_MATRIX=str(matrix)):
        hookmatrix("build", CELL)
        for name, arguments, target in (("plain pytest", (), 0.65), ("pytest -n 2", ("-n2",), 1.0)):
            pairs = _against(plain_pytest(CELL, *arguments), folder, count)
            yield Figure(f"A warm {CELL}, against {name}", str(pairs), f"{target}x", pairs.ratio <= target)


def _against(command: str, folder: Path, count: int) -> Pairs:
    return Pairs.of(
        count,
        lambda: hookmatrix("run", CELL, "--workers=2", "--out", folder / "out"),
        lambda: measure("sh", "-c", command).seconds,
    )


def scaling(folder: Path, count: int) -> Iterator[Figure]:
    """From the case times of a run with one worker for each cell: the one in BENCH_RESULTS, or else a new one."""
    results = os.environ.get("BENCH_RESULTS")
    if results is None:
        hookmatrix("run", *CPU_CELLS, "--workers=1", "--out", folder)
    for cell in json.loads(Path(results or folder, "results.json").read_bytes())["cells"]:
        if cell.get("cases"):
            alone = _simulated_seconds(cell, 1)
            times = [f"{_simulated_seconds(cell, cores):.0f} s on {cores}" for cores in CORES]
            yield Figure(f"{cell['id']}, simulated", f"{alone:.0f} s on 1 core, {', '.join(times)}", "none", True)


def _simulated_seconds(cell: dict, cores: int) -> float:
    """The first worker imports and collects. Then the others do, and each takes a portion when it is free."""
    cases = cell["cases"]
    on_ranks = [case["duration"] for case in cases if case["topic"] == "distributed"]
    batches = deque([on_ranks, *([case["duration"]] for case in cases if case["topic"] != "distributed")])
    start_up = cell["timings"]["import"] + cell["timings"]["tests"] - sum(map(sum, batches))
    others = max(0, min(cores, len(batches) // CASES_PER_WORKER) - 1)
    free_at = [start_up, *[2 * start_up] * others]
    while batches:
        heapq.heapreplace(free_at, free_at[0] + sum(take_portion(batches, cores)))
    return max(free_at)
