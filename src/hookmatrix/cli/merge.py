"""`hookmatrix merge`."""

from __future__ import annotations

import argparse
import gc
import os

from hookmatrix.errors import ExitCode, UsageError
from hookmatrix.reports import folder, github
from hookmatrix.reports.terminal import print_results
from hookmatrix.results.gathering import JUNIT, RESULTS, gather
from hookmatrix.results.merging import merge
from hookmatrix.results.plan import read_plan
from hookmatrix.settings import Settings


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    gc.disable()  # results hold no cycles, and looking for them takes a third of a large merge
    plan = read_plan(options.plan) if options.plan else []
    # With a plan, a folder that never came into being is a lost result like any other.
    paths = [path for path in options.paths if path.exists() or not plan]
    results = merge(gather(paths, settings.out), plan)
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
