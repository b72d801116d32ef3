"""Running a case's function: in this process, or in a child when it is expected to die."""

from __future__ import annotations

import gc
import inspect
import os
import resource
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from types import TracebackType
from typing import NoReturn

import pytest

from hookmatrix_cell.adapters import Adapter
from hookmatrix_cell.adapters.lookup import MissingApi
from hookmatrix_cell.verdicts.trial import Trial

CHILD_CASE = "HOOKMATRIX_CHILD_CASE"
CHILD_MODE = "HOOKMATRIX_CHILD_MODE"
CHILD_JOURNAL = "HOOKMATRIX_CHILD_JOURNAL"
CHILD_TIMEOUT = 600
SCENE = pytest.StashKey[TracebackType]()
"""Under --pdb, where the debugger should open."""

# glibc then overwrites memory as it is freed, so that a use after free crashes on every run and not by chance.
_SCRIBBLE = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}


class ChildError(Exception):
    """The child process never reached the case."""


def run_here(item: pytest.Function, adapter: Adapter, mode: str, journal: str | None = None) -> Trial:
    from hookmatrix_cell.harness import Harness

    # The last case's garbage goes now, not in the middle of this one. Freezing the rest keeps the whole framework out
    # of each later collection, of which some cases make one and Paddle's SOT several.
    gc.collect()
    gc.freeze()
    fw = Harness(adapter, mode)
    trial = fw.trial
    trial.journal = journal
    arguments = {name: item.funcargs[name] for name in inspect.signature(item.obj).parameters if name in item.funcargs}
    with warnings.catch_warnings(record=True) as caught, fw.session():
        warnings.simplefilter("always")
        trial.save()
        try:
            item.obj(**arguments | {"fw": fw})
        except MissingApi as missing:
            trial.missing = str(missing)
        except Exception as error:
            trial.exception, trial.message = type(error).__name__, str(error)
            trial.traceback = traceback.format_exc(limit=-30)
            fw.scene = fw.scene or error.__traceback__
    if fw.scene and not trial.traceback:
        trial.traceback = "".join(traceback.format_tb(fw.scene))
    if fw.scene and item.config.getoption("usepdb", False):
        item.stash.setdefault(SCENE, fw.scene)
    fw.scene = None  # it would keep the case's models alive
    trial.warnings[:0] = [str(warning.message) for warning in caught]
    trial.finished = True
    trial.save()
    return trial


def run_in_child(item: pytest.Function, mode: str) -> Trial:
    """Repeat this run's command line in a fresh interpreter that runs the one case.

    Not a fork: torch and MindSpore hang in a child that was forked after they had done work.
    """
    invocation = item.config.invocation_params
    command = [sys.executable, "-m", "pytest", *invocation.args]
    if item.config.pluginmanager.hasplugin("xdist"):
        command.append("-n0")
    with tempfile.TemporaryDirectory(prefix="hookmatrix-") as folder:
        journal = Path(folder, "trial.json")
        variables = {CHILD_CASE: item.nodeid, CHILD_MODE: mode, CHILD_JOURNAL: str(journal)}
        child = subprocess.run(
            [*command, "--capture=no"] if "--" not in command else command,
            cwd=invocation.dir,
            env=_SCRIBBLE | os.environ | variables | {"PYTHONPATH": os.pathsep.join(path for path in sys.path if path)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=CHILD_TIMEOUT,
            check=False,
        )
        output = child.stdout.decode(errors="replace")[-8000:]
        if not journal.exists():
            raise ChildError(f"the child process ended with status {child.returncode} before the case began:\n{output}")
        trial = Trial.load(journal)
    if not trial.finished:
        trial.signal = signal.Signals(-child.returncode).name if child.returncode < 0 else f"exit {child.returncode}"
        trial.traceback = output
    return trial


def serve_as_child(item: pytest.Function, adapter: Adapter) -> NoReturn:
    """Run the case, then leave at once: the reports and caches of this command line are the parent's to write."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    run_here(item, adapter, os.environ[CHILD_MODE], os.environ[CHILD_JOURNAL])
    os._exit(0)
