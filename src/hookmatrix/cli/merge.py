"""`hookmatrix merge`."""

from __future__ import annotations

import argparse
import dataclasses
import gc
import os
from pathlib import Path

from hookmatrix.errors import ExitCode, UsageError
from hookmatrix.reports import commands, folder, github
from hookmatrix.reports.terminal import for_terminal, print_results
from hookmatrix.results import stored
from hookmatrix.results.gathering import Gathered, gather
from hookmatrix.results.layout import JUNIT, RESULTS
from hookmatrix.results.merging import merge
from hookmatrix.results.model import Results
from hookmatrix.results.plan import read_plan
from hookmatrix.results.replacing import is_hidden_by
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
        if settings.out.resolve() not in [path.resolve() for path in paths]:
            _refuse_to_hide_failures(gathered, results, settings.out)
        folder.write_merged(settings.out, results)
    if os.environ.get("GITHUB_ACTIONS") == "true":
        for line in github.annotations(results):
            print(line)
    print_results(results, settings.out)
    return results.exit_code


def _without_stale(results: Results, plan: list[Request], settings: Settings) -> Results:
    """A plan can be as old as its results, so they are also held against the files on this machine."""
    from hookmatrix.matrix import load_cells
    from hookmatrix.run.options import RunOptions
    from hookmatrix.run.requests import against_files_at_hand

    matrix = load_cells(settings)
    options = RunOptions(settings=settings)
    planned = {request.id: request for request in plan}
    cells = []
    for cell in results.cells:
        if cell.id in planned:
            cell = against_files_at_hand(cell, planned[cell.id], matrix, options)
        cells.append(cell)
    return dataclasses.replace(results, cells=cells)


def _refuse_to_hide_failures(gathered: Gathered, results: Results, out: Path) -> None:
    listing = stored.read(out / RESULTS) or Results(cells=[])
    merged = [*gathered.cells, *results.cells]
    hidden = [held for held in (*listing.cells, *stored.own_results(out).values()) if is_hidden_by(merged, held)]
    # Another tool's JUnit does not say when it ran, so the times of the files decide.
    if listing.cells and not results.exit_code and gathered.modified < (out / RESULTS).stat().st_mtime:
        hidden += [
            held for held in listing.cells if held.exit_code and not held.framework and (held.cases or held.started)
        ]
    if hidden:
        raise UsageError(
            f"{commands.near(out)} holds a red result for {for_terminal(hidden[0].id)}, and no input is a later run "
            "of the same cases; choose another --out, or remove that folder"
        )
