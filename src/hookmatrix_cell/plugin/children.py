"""Child processes that run cases and controls: one for a run that is expected to die, or one for each rank.

A child repeats this run's command line in a fresh interpreter, so it has the same plugins and options. It is not a
fork, because torch and MindSpore hang in a child that was forked after they had done work.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NoReturn

import pytest

from hookmatrix_cell.adapters import Adapter
from hookmatrix_cell.plugin import collection, execution
from hookmatrix_cell.protocol.job import ONLY_FILES
from hookmatrix_cell.verdicts.trial import Trial

_CHANNEL = "HOOKMATRIX_CHILD_CHANNEL"
"""Set in a child only, to the descriptor on which it takes requests."""
CHILD_TIMEOUT = 600
POLL_SECONDS = 0.005
_PR_SET_PDEATHSIG = 1

# glibc then overwrites memory as it is freed, so that a use after free crashes on every run and not by chance.
_SCRIBBLE = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}


class ChildError(Exception):
    """The child process never reached the case."""


class ChildTimeout(Exception):
    """The child process hung."""


@dataclass(frozen=True, kw_only=True)
class Request:
    nodeid: str
    mode: str
    control: str | None = None
    """The name of a feature of that case, to run its control in place of the case."""
    rank: int | None = None
    meeting_place: str | None = None
    """An empty folder that both ranks know."""


class Child:
    def __init__(self, config: pytest.Config, files: Collection[Path], variables: Mapping[str, str]) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="hookmatrix-")
        self._journal = Path(self._folder.name, "trial.jsonl")
        self._log = Path(self._folder.name, "output.log")
        self._channel, theirs = Pipe()
        ours = {
            ONLY_FILES: json.dumps([str(path) for path in files]),
            _CHANNEL: str(theirs.fileno()),
            "PYTHONPATH": os.pathsep.join(path for path in sys.path if path),
        }
        # The child stays in our process group, so that whoever ends the group ends the child.
        with theirs, self._log.open("ab") as log:
            self._process = subprocess.Popen(
                _command(config),
                cwd=config.invocation_params.dir,
                env={**variables, **os.environ, **ours},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
            )

    def start(self, request: Request) -> None:
        self._journal.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # `has_ended` tells of a dead child
            self._channel.send((request, self._journal))

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def has_begun(self) -> bool:
        return self._journal.exists()

    def has_ended(self) -> bool:
        """Whether the child has answered the request, or died."""
        if not self._channel.poll(POLL_SECONDS):
            return not self.alive
        try:
            self._channel.recv()
        except (EOFError, OSError):
            self._process.wait()
        return True

    def trial(self) -> Trial:
        """The trial as far as it got."""
        status = self._process.poll()
        if not self.has_begun:
            raise ChildError(f"the child process ended with status {status} before the case began:\n{self.output()}")
        trial = Trial.read(self._journal)
        if status is not None:
            trial.signal = _name_of_death(status)
            trial.traceback = self.output()
        return trial

    def output(self) -> str:
        return self._log.read_text(errors="replace")[-8000:]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._channel.close()
        self._folder.cleanup()


def _command(config: pytest.Config) -> list[str]:
    arguments = list(config.invocation_params.args)
    options = ["--capture=no"]
    if config.pluginmanager.hasplugin("xdist"):
        options.append("-n0")
    end_of_options = arguments.index("--") if "--" in arguments else len(arguments)
    arguments[end_of_options:end_of_options] = options
    return [sys.executable, "-m", "pytest", *arguments]


def _name_of_death(status: int) -> str:
    if -status in signal.Signals.__members__.values():
        return signal.Signals(-status).name
    return f"exit {status}"


def run_alone(item: pytest.Item, request: Request) -> Trial:
    """Run one request in a process of its own."""
    deadline = time.monotonic() + CHILD_TIMEOUT
    with contextlib.closing(Child(item.config, [item.path], _SCRIBBLE)) as child:
        child.start(request)
        while not child.has_ended():
            if time.monotonic() > deadline:
                raise ChildTimeout(f"expected to crash, but hung for {CHILD_TIMEOUT} s")
        return child.trial()


# The child's side


def is_child() -> bool:
    return _CHANNEL in os.environ


def serve(session: pytest.Session, adapter: Adapter) -> NoReturn:
    """Answer requests, then leave at once: the reports and caches of this command line are the parent's to write."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # a hung child would not notice that its parent was killed
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    channel = Connection(int(os.environ[_CHANNEL]))
    os.set_inheritable(channel.fileno(), False)
    items = {item.nodeid: item for item in session.items if isinstance(item, pytest.Function)}
    while True:
        try:
            request, journal = channel.recv()
        except (EOFError, OSError):
            os._exit(0)
        _answer(request, items[request.nodeid], adapter, journal)
        channel.send("done")


def _answer(request: Request, item: pytest.Function, adapter: Adapter, journal: Path) -> None:
    write_journal = functools.partial(Trial.write, journal=journal)
    conditions = execution.Conditions(mode=request.mode, rank=request.rank or 0, on_progress=write_journal)
    with contextlib.ExitStack() as stack:
        if request.rank is not None and request.meeting_place:
            stack.enter_context(adapter.joined(request.rank, Path(request.meeting_place)))
        if request.control:
            trial = execution.run_control(collection.feature_named(request.control, item), adapter, conditions)
        else:
            trial = execution.run_case_afresh(item, conditions)
            execution.tear_down(item)
        trial.save()
