"""`hookmatrix merge`."""

from __future__ import annotations

import argparse
import dataclasses
import gc
import os
from pathlib import Path

from hookmatrix.errors import ExitCode, UsageError
from hookmatrix.reports import folder, github
from hookmatrix.reports.terminal import print_results
from hookmatrix.results.gathering import gather
from hookmatrix.results.layout import JUNIT, RESULTS
from hookmatrix.results.merging import merge
from hookmatrix.results.model import Results
from hookmatrix.results.plan import read_plan
from hookmatrix.results.request import Request
from hookmatrix.settings import Settings


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    gc.disable()  # results hold no cycles, and looking for them takes a third of a large merge
    plan = read_plan(options.plan) if options.plan else []
    # With a plan, a folder that never came into being is a lost result like any other.
    paths = [path for path in options.paths if path.exists() or not plan]
    gathered = gather(paths, settings.out, keep_stale=not plan)
    results = dataclasses.replace(merge(gathered.cells, plan), from_elsewhere=gathered.from_elsewhere)
    if plan:
        results = _without_stale(results, plan, settings)
    if not results.cells:
        raise UsageError(f"no {RESULTS} and no JUnit file is in {', '.join(map(str, paths))}; name where they are")
    if (settings.out / JUNIT).exists() and not (settings.out / RESULTS).exists():
        raise UsageError(f"{settings.out / JUNIT} is from another tool and would be lost; choose another --out")
    with folder.exclusive(settings.out):
        folder.write_merged(settings.out, results)
    if os.environ.get("GITHUB_ACTIONS") == "true":
        for line in github.annotations(results):
            print(line)
    print_results(results, settings.out)
    return results.exit_code


def _without_stale(results: Results, plan: list[Request], settings: Settings) -> Results:
    """A plan can be as old as its results, so they are also held against the files on this machine."""
    from hookmatrix.matrix import load_cells
    from hookmatrix.run.requests import against_files_at_hand

    # The built-in matrix may only be standing in for the user's own, which need not be on this machine.
    users_matrix = settings.matrix or Path("matrix.yaml").exists()
    matrix = load_cells(settings) if users_matrix else []
    planned = {request.id for request in plan}
    cells = [against_files_at_hand(cell, matrix, settings) if cell.id in planned else cell for cell in results.cells]
    return dataclasses.replace(results, cells=cells)
