"""What `diff` and `explain` cost on large results."""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.measuring import PROGRAMS, ROOT, Figure, measure
from hookmatrix.results.codec import encode
from hookmatrix.results.layout import RESULTS
from hookmatrix.results.merging import read_results
from hookmatrix.results.model import Results

CASES = 92_000


def large_results(folder: Path, count: int) -> Iterator[Figure]:
    """It needs a run of the CPU cells in reports/."""
    # In a process of its own, because a command's peak memory starts from that of its parent.
    with ProcessPoolExecutor(1) as pool:
        cell, case = pool.submit(_write_copies, ROOT / "reports", folder).result()
    merged = folder / RESULTS
    for work, arguments, most_seconds, most_megabytes in [
        ("diff of two files", ["diff", merged, merged], 10, 600),
        ("diff of two folders", ["diff", folder, folder], 10, 600),
        ("explain from a file", ["explain", merged, "--cell", cell, "--case", case], 1.9, 240),
        ("explain from a folder", ["explain", folder, "--cell", cell, "--case", case], 3, 240),
    ]:
        costs = [measure(PROGRAMS / "hookmatrix", *arguments) for _ in range(count)]
        seconds = statistics.median(cost.cpu_seconds for cost in costs)
        megabytes = statistics.median(cost.megabytes for cost in costs)
        yield Figure(
            f"{work}, {CASES:,} cases",
            f"{seconds:.1f} CPU s; {megabytes:.0f} MB, n={count}",
            f"{most_seconds} CPU s; {most_megabytes} MB",
            seconds <= most_seconds and megabytes <= most_megabytes,
        )


def _write_copies(run: Path, folder: Path) -> tuple[str, str]:
    """Write an output folder with several copies of each real case. Return a cell and a case that differs in it."""
    real = [cell for cell in read_results(run).cells if cell.cases]
    copies = CASES / sum(len(cell.cases) for cell in real)
    cells = []
    for cell in real:
        cases = []
        for number in range(round(copies * len(cell.cases))):
            copy, place = divmod(number, len(cell.cases))
            cases.append(dataclasses.replace(cell.cases[place], id=f"copy{copy}_{cell.cases[place].id}"))
        labels = [case.label for case in cases]
        cells.append(dataclasses.replace(cell, cases=cases, collected=labels, collected_total=len(labels)))
        (folder / cell.id).mkdir()
        (folder / cell.id / RESULTS).write_bytes(encode(Results(cells=cells[-1:])))
    (folder / RESULTS).write_bytes(encode(Results(merged=True, cells=cells)))
    return cells[0].id, next(case.label for case in cells[0].cases if case.kind)
