"""`hookmatrix repro`."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path

from hookmatrix.errors import ExitCode, UsageError
from hookmatrix.matrix.selection import Choice, Chosen
from hookmatrix.reports.terminal import for_terminal, print_differences, print_results
from hookmatrix.repro.consent import Consent
from hookmatrix.repro.differences import remaining_differences
from hookmatrix.repro.preparation import ReproOptions
from hookmatrix.repro.targets import Finding, Target, cells_named, choose, findings, is_lost
from hookmatrix.results.layout import RESULTS
from hookmatrix.results.merging import read_results
from hookmatrix.run.interactive import DEBUGGER_OPTIONS, open_terminal
from hookmatrix.run.opening import withdraw_passes
from hookmatrix.run.scheduler import run_cells
from hookmatrix.settings import Settings
from hookmatrix.system.cancellation import Cancellation


def run(options: argparse.Namespace, settings: Settings) -> int:
    cells = cells_named(read_results(options.results).cells, options.cell)
    targets = choose(cells, options.case)
    lost = [cell for cell in cells if is_lost(cell) and not (options.case and targets)]
    for cell in lost:
        cause = (cell.reason or "").partition("\n")[0]
        print(
            for_terminal(f"No result came for {cell.id}, which is {cell.status.value} ({cause}); use `hookmatrix run`.")
        )
    if not targets:
        if lost:
            return ExitCode.COULD_NOT_RUN
        print("Nothing failed there.\nName a case with --case to run it all the same.")
        return ExitCode.OK

    asked = ReproOptions(
        settings=dataclasses.replace(settings, out=_apart(settings.out, options.results, named="out" in options)),
        source=options.results,
        consent=Consent(options.trust),
        on_cpu=options.on_cpu,
        pytest_args=options.pytest_args,
    )
    if options.shell or DEBUGGER_OPTIONS.intersection(options.pytest_args):
        if len(targets) > 1:
            names = ", ".join(target.recorded.id for target in targets)
            raise UsageError(f"a terminal opens in one cell; choose one of {for_terminal(names)} with --cell")
        return open_terminal(*asked.prepare(targets[0]), shell=options.shell)
    repeated = {(target.recorded.cell_id, target.recorded.is_hunt) for target in targets}
    withdraw_passes(asked.settings.out, lambda cell: (cell.cell_id, cell.is_hunt) in repeated)
    found = {finding for target in targets for finding in _reproduce(target, asked)}
    if Finding.SAME in found:
        return ExitCode.UNEXPECTED
    if Finding.OTHER in found or lost:
        return ExitCode.COULD_NOT_RUN
    return ExitCode.OK


def _reproduce(target: Target, asked: ReproOptions) -> list[Finding]:
    cell, options = asked.prepare(target)
    cancellation = Cancellation()
    results = run_cells(options, [Choice(cell, Chosen.NAME)], [cell], cancellation, jobs=1)
    cancellation.check()
    print_differences(results.cells[0], {case.label for case in target.cases})
    print_results(dataclasses.replace(results, earlier=[]), options.settings.out, with_commands=False)
    now = results.cells[0]
    unlike = [f"  {line}" for line in remaining_differences(target.recorded, now)]
    if unlike:
        print(for_terminal("\n".join(["\nStill different:", *unlike])))
    else:
        print("\nThe environment is the recorded one.")
    found = findings(target, now)
    elsewhere = "" if now.device == target.recorded.device else f" (on {now.device}, which is not the same test)"
    for label, finding in found:
        print(for_terminal(f"{target.recorded.id}: {label}: {finding.value}{elsewhere}"))
    return [finding for _, finding in found]


def _apart(out: Path, source: Path, *, named: bool) -> Path:
    """A folder for the new results that holds none of those being read."""
    source = source.resolve()

    def holds_them(folder: Path) -> bool:
        folder = folder.resolve()
        return source.is_relative_to(folder) or (folder.is_relative_to(source) and any(folder.rglob(RESULTS)))

    if named:
        if holds_them(out):
            raise UsageError(f"{out} holds the results to reproduce, which would be overwritten; choose another --out")
        return out
    out = out.with_name(f"{out.name}-repro")
    while holds_them(out):
        out = out.with_name(f"{out.name}-repro")
    return out
