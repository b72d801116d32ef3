"""A child process that runs sources, so that a crash or a hang costs one program."""

from __future__ import annotations

import contextlib
import itertools
import os
import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path

from hookmatrix_cell import adapters
from hookmatrix_cell.programs.dialects import SYNTAXES, Syntax
from hookmatrix_cell.programs.execution import Execution, run_source
from hookmatrix_cell.programs.processes import Child
from hookmatrix_cell.protocol.stack import Stack

_SHORTEST_HANG = 20.0
# Shrinking a hang takes dozens of runs that hang. Its script is replayed with the full wait, which confirms it.
_SHORTEST_HANG_WHILE_SHRINKING = 1.0
_WARM_UP_PROGRAMS = 20
_ALLOWED_GROWTH = 1.1


class WorkerError(Exception):
    """The child process could not load the framework."""


class Worker:
    """It starts a process when it needs one. `longest_wait` limits the start, and the first run in each mode."""

    def __init__(self, stack: Stack, longest_wait: float) -> None:
        self.stack = stack
        self.longest_wait = longest_wait
        self.is_shrinking_a_hang = False
        """Whether to give up early on a program that seems to hang."""
        self.framework_seconds = 0.0
        """The CPU time that the framework has spent on sources."""
        self.peak_megabytes = 0.0
        self._slowest: dict[str, float] = {}
        self._folder = tempfile.TemporaryDirectory(prefix="hookmatrix-hunt-")
        self._child: Child | None = None
        # Of the present process.
        self._runs = 0
        self._megabytes = 0.0
        self._usual_megabytes = 0.0

    def hang_seconds(self, mode: str) -> float:
        """After how long a program counts as hung: far longer than any has taken so far."""
        if mode not in self._slowest:
            return self.longest_wait
        shortest = _SHORTEST_HANG_WHILE_SHRINKING if self.is_shrinking_a_hang else _SHORTEST_HANG
        return min(self.longest_wait, max(shortest, 5 * self._slowest[mode]))

    def run(self, texts: Sequence[str], syntax: Syntax) -> list[Execution]:
        """Run the sources in turn. One that is cut short is the last, and the sources after it do not run."""
        child = self._child or self._start()
        # If the process has died, the first answer says so.
        with contextlib.suppress(ConnectionError):
            child.connection.send((texts, syntax))
        executions = []
        for _ in texts:
            execution = self._receive(child, syntax.mode)
            executions.append(execution)
            # An exception can leave a framework in a state that only its private names could mend.
            if execution.was_cut_short or syntax.needs_a_process_for_each_program:
                self.restart()
                break
        # Frameworks keep compiled code and even whole models for ever, so a process that has grown is replaced.
        if self._megabytes > self._usual_megabytes * _ALLOWED_GROWTH:
            self.restart()
        return executions

    def _receive(self, child: Child, mode: str) -> Execution:
        started = time.monotonic()
        try:
            if not child.connection.poll(self.hang_seconds(mode)):
                return Execution(hung=True)
            execution, seconds, self._megabytes = child.connection.recv()
        except (EOFError, ConnectionError):
            return Execution(signal=child.cause_of_death(self.longest_wait))
        self._slowest[mode] = max(self._slowest.get(mode, 0), time.monotonic() - started)
        self.framework_seconds += seconds
        self.peak_megabytes = max(self.peak_megabytes, self._megabytes)
        self._runs += 1
        if self._runs <= _WARM_UP_PROGRAMS:
            self._usual_megabytes = self._megabytes
        assert isinstance(execution, Execution)
        return execution

    def restart(self) -> None:
        """Run the next source in a new process."""
        if self._child:
            self._child.kill()
        self._child = None
        self._runs = 0
        self._megabytes = 0.0

    def close(self) -> None:
        self.restart()
        self._folder.cleanup()

    def _start(self) -> Child:
        self._child = Child(
            _serve,
            (self.stack, self._folder.name),
            preload=[__name__, *SYNTAXES[self.stack.framework].modules_to_preload],
            # A fork after the import saves seconds at each start. It is not safe once a card's driver is loaded.
            may_fork=self.stack.computes_on == "cpu",
        )
        with contextlib.suppress(EOFError, ConnectionError):
            if self._child.connection.poll(self.longest_wait):
                self._child.connection.recv()
                return self._child
        self.restart()
        raise WorkerError(
            f"a child process could not load {self.stack.framework} on {self.stack.device}; the log has its output"
        )


def _serve(connection: Connection, stack: Stack, folder: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Whatever a killed process leaves in temporary files goes with the worker's folder.
    tempfile.tempdir = folder
    adapter = adapters.load(stack)
    # Frameworks write pages about each program that fails. A finding's script shows that again.
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    connection.send("ready")

    spent = 0.0
    numbers = itertools.count()
    while True:
        try:
            texts, syntax = connection.recv()
        except EOFError:
            return
        for text in texts:
            file = Path(folder, f"program_{os.getpid()}_{next(numbers)}.py")
            execution = run_source(adapter, syntax, text, file)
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
