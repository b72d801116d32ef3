"""A child process that runs sources, so that a crash or a hang costs one program."""

from __future__ import annotations

import contextlib
import gc
import itertools
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from hookmatrix_cell import adapters
from hookmatrix_cell.programs.dialects import DIALECTS
from hookmatrix_cell.programs.execution import Execution, run_source
from hookmatrix_cell.protocol.stack import Stack

_SHORTEST_HANG = 20.0
# Shrinking a hang takes dozens of runs that hang. Its script is replayed with the full wait, which confirms it.
_SHORTEST_REPEATED_HANG = 1.0
_HANGS_WITH_THE_FULL_WAIT = 2
_WARM_UP_PROGRAMS = 20
_ALLOWED_GROWTH = 1.1
# The fork server listens on a socket in the temporary folder, and a socket's path has at most 104 bytes.
_LONGEST_SOCKET_FOLDER = 70


class WorkerError(Exception):
    """The child process could not load the framework."""


class Worker:
    """It starts a process when it needs one. `longest_wait` limits the start, and the first run in each mode."""

    def __init__(self, stack: Stack, longest_wait: float) -> None:
        self.stack = stack
        self.longest_wait = longest_wait
        self.framework_seconds = 0.0
        """The CPU time that the framework has spent on sources."""
        self.peak_megabytes = 0.0
        self._slowest: dict[str, float] = {}
        self._hangs = 0
        self._memory = self._usual_memory = 0.0
        self._folder = tempfile.TemporaryDirectory(prefix="hookmatrix-hunt-")
        self._process: Any = None
        # A fork after the import saves seconds at each start. It is not safe once a card's driver is loaded.
        can_fork = stack.computes_on == "cpu" and len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_SOCKET_FOLDER
        self._context = multiprocessing.get_context("forkserver" if can_fork else "spawn")
        self._context.set_forkserver_preload([__name__, *DIALECTS[stack.framework].modules_to_preload])

    def hang_seconds(self, mode: str, shortest: float = _SHORTEST_HANG) -> float:
        """After how long a program counts as hung: far longer than any has taken so far."""
        if mode not in self._slowest:
            return self.longest_wait
        return min(self.longest_wait, max(shortest, 5 * self._slowest[mode]))

    def run(self, texts: Sequence[str], mode: str) -> list[Execution]:
        """Run the sources in turn. A crash or a hang is the last execution, and the sources after it do not run."""
        if self._process is None:
            self._start()
        # If the process has died, the first answer says so.
        with contextlib.suppress(ConnectionError):
            self._connection.send((texts, mode))
        executions: list[Execution] = []
        while self._process is not None and len(executions) < len(texts):
            executions.append(self._receive(mode))
        # Frameworks keep compiled code and even whole models for ever, so a process that has grown is replaced.
        if self._memory > self._usual_memory * _ALLOWED_GROWTH:
            self.restart()
        return executions

    def _receive(self, mode: str) -> Execution:
        wait = self.hang_seconds(mode)
        if self._hangs >= _HANGS_WITH_THE_FULL_WAIT:
            wait = self.hang_seconds(mode, _SHORTEST_REPEATED_HANG)
        started = time.monotonic()
        try:
            if not self._connection.poll(wait):
                self._hangs += 1
                self.restart()
                return Execution(hung=True)
            execution, seconds, self._memory = self._connection.recv()
        except (EOFError, ConnectionError):
            return Execution(signal=self._cause_of_death())
        self._slowest[mode] = max(self._slowest.get(mode, 0), time.monotonic() - started)
        self.framework_seconds += seconds
        self.peak_megabytes = max(self.peak_megabytes, self._memory)
        self._runs += 1
        if self._runs <= _WARM_UP_PROGRAMS:
            self._usual_memory = self._memory
        assert isinstance(execution, Execution)
        return execution

    def restart(self) -> None:
        """Run the next source in a new process."""
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process.close()
            self._connection.close()
            self._process = None

    def close(self) -> None:
        self.restart()
        self._folder.cleanup()

    def _start(self) -> None:
        self._connection, theirs = self._context.Pipe()
        arguments = (theirs, self.stack, self._folder.name)
        self._process = self._context.Process(target=_serve, args=arguments)  # type: ignore[attr-defined]
        self._process.start()
        theirs.close()
        self._runs = 0
        self._memory = self._usual_memory = 0.0
        with contextlib.suppress(EOFError, ConnectionError):
            if self._connection.poll(self.longest_wait):
                self._connection.recv()
                return
        self.restart()
        raise WorkerError(
            f"a child process could not load {self.stack.framework} on {self.stack.device}; the log has its output"
        )

    def _cause_of_death(self) -> str:
        self._process.join(self.longest_wait)
        status = self._process.exitcode
        self.restart()
        if status is not None and -status in signal.valid_signals():
            return signal.Signals(-status).name
        return f"exit status {status}"


def _serve(connection: Connection, stack: Stack, folder: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Whatever a killed process leaves in temporary files goes with the worker's folder.
    tempfile.tempdir = folder
    adapter = adapters.load(stack)
    # Frameworks write pages about each program that fails. A finding's script shows that again.
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    # Keep the framework's own objects out of every later collection.
    gc.freeze()
    gc.set_threshold(10_000)
    connection.send("ready")

    spent = 0.0
    numbers = itertools.count()
    while True:
        try:
            texts, mode = connection.recv()
        except EOFError:
            return
        for text in texts:
            file = Path(folder, f"program_{os.getpid()}_{next(numbers)}.py")
            with adapter.session(mode, []):
                execution = run_source(adapter, DIALECTS[stack.framework].on(stack, mode), text, file)
            seconds = _cpu_seconds() - spent
            spent += seconds
            connection.send((execution, seconds, peak_megabytes()))


def peak_megabytes() -> float:
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def _cpu_seconds() -> float:
    """Including that of the compilers which the framework has run."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
