"""`hookmatrix explain`."""

from __future__ import annotations

import argparse
import subprocess
import sys

from hookmatrix.errors import ExitCode, UsageError, suggest
from hookmatrix.reports.bug_report import bug_report, form_for
from hookmatrix.reports.terminal import for_terminal
from hookmatrix.repro.targets import cells_named
from hookmatrix.results.merging import read_results
from hookmatrix.results.model import CaseResult, CellResult
from hookmatrix.settings import Settings
from hookmatrix.system.garbage import no_collection


@no_collection()
def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    ids = (options.case, options.case.rpartition("@")[0])
    cells = read_results(options.results, lambda case: case["id"] in ids).cells
    cell = cells_named(cells, options.cell)[0]
    case = _case_named(cell, options.case)
    tool = form_for(cell, case).tool
    environment = None
    if options.interpreter is not None:
        environment = _tool_output(options.interpreter, tool, cell)
    elif tool:
        print(f"hookmatrix: the form asks for the output of {tool}; give --python to add it", file=sys.stderr)
    print(for_terminal(bug_report(cell, case, cells, environment)))
    return ExitCode.OK


def _tool_output(python: str, tool: str | None, cell: CellResult) -> str:
    if tool is None:
        raise UsageError("this report's form asks for no environment tool; leave --python out")
    advice = "give --python an interpreter that has the cell's packages"
    try:
        done = subprocess.run([python, "-m", tool], capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise UsageError(f"{python} cannot be run ({error.strerror}); {advice}") from None
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise UsageError(for_terminal(f"{tool} failed in {python} ({last_line}); {advice}"))
    if cell.framework_version not in done.stdout.split():
        raise UsageError(for_terminal(f"{python} does not have {cell.framework} {cell.framework_version}; {advice}"))
    return done.stdout


def _case_named(cell: CellResult, name: str) -> CaseResult:
    if not cell.cases:
        raise UsageError(for_terminal(f"no case ran in {cell.id}, which is {cell.status.value}; run it first"))
    named = [case for case in cell.cases if name in (case.id, case.label)]
    if not named:
        hint = suggest(name, [case.label for case in cell.cases])
        raise UsageError(for_terminal(f'{cell.id} has no case "{name}"; {hint}'))
    labels = list(dict.fromkeys(case.label for case in named))
    if len(labels) > 1:
        raise UsageError(for_terminal(f'"{name}" ran in several modes; give one of {", ".join(labels)}'))
    # Another tool's file can name two cases alike.
    return max(named, key=lambda case: case.outcome.unexpected)
