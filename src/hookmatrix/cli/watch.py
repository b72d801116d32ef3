"""`hookmatrix watch`."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import tempfile
from pathlib import Path

from hookmatrix.errors import ExitCode, OutputError, UsageError
from hookmatrix.reports.watch import as_json, print_report
from hookmatrix.settings import Settings
from hookmatrix.system.foreground import run_in_foreground
from hookmatrix_cell.protocol.watch_log import Limit, Logs, Record, variables_to_watch
from hookmatrix_cell.protocol.watch_review import Review, RuleError, read_rules, review

_NOT_STARTED = (
    "The watcher did not start. It needs Python 3.10 or later, and an interpreter that heeds PYTHONPATH and"
    " sitecustomize: not one that is started with -E, -I or -S."
)
_KILLED = "A process was killed or is still running, so its last calls may be missing from the counts."


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    program = options.program
    if not program[0].startswith("-m") and not Path(program[0]).exists():
        raise UsageError(f"there is no script {program[0]}; give its path, or -m and a module")
    python = shutil.which(options.interpreter)
    if python is None:
        raise UsageError(f'there is no interpreter "{options.interpreter}"; name yours with --python')
    try:
        rules = read_rules(Path.cwd())
    except RuleError as error:
        raise UsageError(str(error)) from error
    if options.json:
        _prepare(options.json, program)

    with tempfile.TemporaryDirectory(prefix="hookmatrix-watch-", ignore_cleanup_errors=True) as folder:
        environment = os.environ | variables_to_watch(Path(folder), os.environ)
        status = run_in_foreground([python, *program], environment)
        result = review(_records(Logs(Path(folder))), rules)

    code, verdict = _verdict(result, status)
    print_report(result, verdict)
    if options.json:
        report = {**as_json(result), "program_status": status, "exit_code": int(code)}
        try:
            options.json.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
        except OSError as error:
            raise OutputError(f"cannot write {options.json} ({error.strerror}); the report is above") from error
    return code


def _prepare(report: Path, program: list[str]) -> None:
    """Refuse a bad path before the program takes its time, and leave no earlier report to be taken for this one."""
    if report.suffix == ".py" or report.resolve() == Path(program[0]).resolve():
        raise UsageError(f"--json {report} would overwrite a script; give the name of the report after --json")
    try:
        report.parent.mkdir(parents=True, exist_ok=True)
        if not report.is_fifo():
            report.write_bytes(b"")
    except OSError as error:
        raise UsageError(f"cannot write {report} ({error.strerror}); give --json another path") from error


def _records(logs: Logs) -> list[Record]:
    records = logs.read()
    if not logs.has_started:
        records.append(Limit(text=_NOT_STARTED, is_failure=True))
    if logs.unfinished:
        records.append(Limit(text=_KILLED))
    return records


def _verdict(result: Review, status: int) -> tuple[ExitCode, str]:
    counts = [
        _counted(sum(row.registered for row in result.rows), "hook"),
        _counted(len(result.findings), "finding"),
        _counted(len(result.notes), "note"),
    ]
    if result.accepted:
        counts.append(f"{len(result.accepted)} accepted")
    summary = ", ".join(counts)
    if status < 0:
        return ExitCode.COULD_NOT_RUN, f"{summary}. The program was ended by a signal: {signal.strsignal(-status)}."
    if status > 0:
        return ExitCode.COULD_NOT_RUN, f"{summary}. The program failed, with exit code {status}."
    if any(limit.is_failure for limit in result.limits):
        return ExitCode.COULD_NOT_RUN, f"{summary}. The program could not be watched throughout; see above."
    if not result.rows:
        return ExitCode.COULD_NOT_RUN, "The program registered no hook, so nothing was checked."
    if result.findings:
        return ExitCode.UNEXPECTED, f"{summary}."
    return ExitCode.OK, f"{summary}."


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
