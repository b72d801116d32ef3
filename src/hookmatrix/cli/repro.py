"""`hookmatrix repro`."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path

from hookmatrix.errors import ExitCode, InterruptError, UsageError
from hookmatrix.matrix.selection import Choice, Chosen
from hookmatrix.reports.terminal import inert, print_results
from hookmatrix.repro.consent import Consent
from hookmatrix.repro.differences import differences
from hookmatrix.repro.preparation import Request
from hookmatrix.repro.targets import Finding, Target, choose, findings
from hookmatrix.results.gathering import RESULTS
from hookmatrix.results.merging import read_results
from hookmatrix.results.model import Status
from hookmatrix.run.interactive import DEBUGGER_OPTIONS, open_terminal
from hookmatrix.run.scheduler import run_cells
from hookmatrix.settings import Settings

_EXIT_CODES = {Finding.SAME: ExitCode.UNEXPECTED, Finding.OTHER: ExitCode.COULD_NOT_RUN}


def run(options: argparse.Namespace, settings: Settings) -> int:
    cells = read_results(options.results).cells
    targets = choose(cells, options.cell, options.case)
    if not targets:
        lost = [cell.id for cell in cells if cell.status is Status.MISSING and options.cell in (None, cell.id)]
        print(
            inert(f"No result came for {', '.join(lost)}; use `hookmatrix run`." if lost else "Nothing failed there.")
        )
        print("Name a case with --case to run it all the same.")
        return ExitCode.COULD_NOT_RUN if lost else ExitCode.OK
    request = Request(
        settings=dataclasses.replace(settings, out=_apart(settings.out, options.results, named="out" in options)),
        source=options.results,
        consent=Consent(options.trust),
        on_cpu=options.on_cpu,
        pytest_args=options.pytest_args,
    )
    if options.shell or DEBUGGER_OPTIONS.intersection(options.pytest_args):
        if len(targets) > 1:
            names = ", ".join(target.recorded.id for target in targets)
            raise UsageError(f"a terminal opens in one cell; choose one of {inert(names)} with --cell")
        return open_terminal(*request.prepare(targets[0]), shell=options.shell)
    found = {finding for target in targets for finding in _reproduce(target, request)}
    return next((code for finding, code in _EXIT_CODES.items() if finding in found), ExitCode.OK)


def _reproduce(target: Target, request: Request) -> list[Finding]:
    cell, this = request.prepare(target)
    results = run_cells(this, [Choice(cell, Chosen.NAME)], [cell], jobs=1)
    if this.cancellation.requested:
        raise InterruptError
    print_results(dataclasses.replace(results, earlier=[]), this.settings.out, with_commands=False)
    now = results.cells[0]
    unlike = [f"  {line}" for line in differences(target.recorded, now)]
    print(inert("\n".join(["\nStill different:", *unlike]) if unlike else "\nThe environment is the recorded one."))
    found = findings(target, now)
    elsewhere = "" if now.device == target.recorded.device else f" (on {now.device}, which is not the same test)"
    for label, finding in found:
        print(inert(f"{target.recorded.id}: {label}: {finding.value}{elsewhere}"))
    return [finding for _, finding in found]


def _apart(out: Path, source: Path, *, named: bool) -> Path:
    """A folder for the new results that holds none of those being read."""
    source = source.resolve()

    def holds_them(folder: Path) -> bool:
        folder = folder.resolve()
        return source.is_relative_to(folder) or (folder.is_relative_to(source) and any(folder.rglob(RESULTS)))

    if named and holds_them(out):
        raise UsageError(f"{out} holds the results to reproduce, which would be overwritten; choose another --out")
    while not named and holds_them(out := out.with_name(f"{out.name}-repro")):
        pass
    return out
