"""A pytest plugin that holds the scripts of cases against the cases themselves, in a framework's own interpreter.

    python -m pytest tests/hooks -p support.case_scripts --framework torch

Each case that can have a script runs. If it passes, the script of each of its checks must exit with 0. If it differs,
its script must exit with 1.
"""

import dataclasses
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.plugin import children, options
from hookmatrix_cell.plugin.scripts import script_for
from hookmatrix_cell.protocol.outcomes import Kind, Outcome, Verdict

_AT_THE_FIRST_CHECK = Verdict(outcome=Outcome.CRASH, kind=Kind.CRASHES, observation={})
_ITEMS = {}
_SCRIPTS = []
"""Each with its name, and the status with which it must exit."""

# Importing a framework takes seconds, so each script runs in a fork of one process.
_EACH = """
import importlib, os, runpy, sys

imports, *paths = sys.argv[1:]
for name in imports.split():
    importlib.import_module(name)
for path in paths:
    if os.fork() == 0:
        for stream in (1, 2):
            os.dup2(os.open(f"{path}.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
        sys.argv = [path]
        try:
            runpy.run_path(path, run_name="__main__")
        except SystemExit as end:
            sys.stdout.flush()
            os._exit(end.code)
        except Exception:
            sys.excepthook(*sys.exc_info())
        os._exit(0)
    print("status", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def _script(item, verdict):
    return script_for(item, item.hookmatrix_identity.mode, verdict, options.required_stack(item.config))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    if not children.is_child():
        items[:] = [item for item in items if _script(item, _AT_THE_FIRST_CHECK)]


def pytest_collection_finish(session):
    _ITEMS.update((item.nodeid, item) for item in session.items)


def pytest_runtest_logreport(report):
    verdict = getattr(report, "hookmatrix_verdict", None)
    if verdict is None:
        return
    item = _ITEMS[report.nodeid]
    if verdict.outcome is Outcome.DIFFERS:
        _SCRIPTS.append((item.name, _script(item, verdict), 1))
    if verdict.outcome is Outcome.PASS:
        for label, value in verdict.observed.items():
            as_if_wrong = dataclasses.replace(verdict, kind=Kind.SILENT, observation={"observed": {label: value}})
            _SCRIPTS.append((f"{item.name}: {label}", _script(item, as_if_wrong), 0))


def pytest_sessionfinish(session):
    if children.is_child():
        return
    scripts = [each for each in _SCRIPTS if each[1]]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"script{number}.py") for number in range(len(scripts))]
        for path, (_, text, _) in zip(paths, scripts, strict=True):
            path.write_text(text)
        statuses = _statuses(paths, options.required_stack(session.config), folder)
        disagreements = 0
        for path, status, (name, text, right_status) in zip(paths, statuses, scripts, strict=True):
            if status != right_status:
                disagreements += 1
                output = Path(f"{path}.txt").read_text(errors="replace")[-1000:]
                print(f"\n{name} exits with {status}, not {right_status}:\n{text}\n{output}")
    print(f"\n{len(scripts)} scripts, of which {disagreements} disagree with their cases")
    if disagreements:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def _statuses(paths, stack, folder):
    imports = [stack.framework, *loading.spec_of(stack).lazy_imports] if loading.may_fork(stack) else []
    command = [sys.executable, "-c", _EACH, " ".join(imports), *paths]
    output = subprocess.check_output(command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, text=True)
    return [int(line.split()[1]) for line in output.splitlines() if line.startswith("status ")]
