"""A child process that runs sources, so that a crash or a hang costs one program."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.hunt.execution import Execution, run_source
from hookmatrix_cell.isolation import forking
from hookmatrix_cell.isolation.process import Interpreter, Process, name_of_death, our_import_path
from hookmatrix_cell.programs.syntax import Syntax
from hookmatrix_cell.protocol.stack import Stack

_SHORTEST_HANG = 20.0
# Shrinking a hang takes dozens of runs that hang. Its script is replayed with the full wait, which confirms it.
_SHORTEST_HANG_WHILE_SHRINKING = 1.0
_WARM_UP_PROGRAMS = 20
_ALLOWED_GROWTH = 1.1


class WorkerError(Exception):
    """The child process could not load the framework."""


def template_for(stack: Stack) -> forking.Template:
    arguments = ["-m", __name__, json.dumps(dataclasses.asdict(stack))]
    interpreter = Interpreter(arguments=arguments, variables=os.environ | our_import_path())
    return forking.Template(interpreter, may_fork=loading.may_fork(stack))


class Worker:
    """It starts a process when it needs one. `longest_wait` limits the start, and the first run in each mode."""

    def __init__(self, stack: Stack, template: forking.Template, longest_wait: float) -> None:
        self.stack = stack
        self.longest_wait = longest_wait
        self.is_shrinking_a_hang = False
        """Whether to give up early on a program that seems to hang."""
        self.framework_seconds = 0.0
        """The CPU time that the framework has spent on sources."""
        self.peak_megabytes = 0.0
        self._slowest: dict[str, float] = {}
        self._folder = tempfile.TemporaryDirectory(prefix="hookmatrix-hunt-")
        self._template = template
        self._child: Process | None = None
        self._answers: collections.deque[Any] = collections.deque()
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
        child.send((texts, syntax))
        executions = []
        for _ in texts:
            execution = self._receive(child, syntax.mode.name)
            executions.append(execution)
            # An exception can leave a framework in a state that only its private names could mend.
            if execution.was_cut_short or syntax.mode.needs_new_process:
                self.restart()
                break
        # Frameworks keep compiled code and even whole models for ever, so a process that has grown is replaced.
        if self._megabytes > self._usual_megabytes * _ALLOWED_GROWTH:
            self.restart()
        return executions

    def _next_answer(self, child: Process, seconds: float) -> Any:
        """None if the child dies or the time runs out."""
        deadline = time.monotonic() + seconds
        while not self._answers and child.status is None and time.monotonic() < deadline:
            self._answers += child.receive()
        return self._answers.popleft() if self._answers else None

    def _receive(self, child: Process, mode: str) -> Execution:
        started = time.monotonic()
        answer = self._next_answer(child, self.hang_seconds(mode))
        if answer is None and child.status is None:
            return Execution(hung=True)
        if answer is None:
            return Execution(signal=name_of_death(child.status or 0))
        execution, seconds, self._megabytes = answer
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
            self._child.close()
        self._child = None
        self._answers.clear()
        self._runs = 0
        self._megabytes = 0.0

    def close(self) -> None:
        self.restart()
        self._folder.cleanup()

    def _start(self) -> Process:
        self._child = Process(self._template, lambda data: os.write(2, data))
        self._child.send(self._folder.name)
        if self._next_answer(self._child, self.longest_wait):
            return self._child
        self.restart()
        raise WorkerError(
            f"a child process could not load {self.stack.framework} on {self.stack.device}; the log has its output"
        )


def _serve(stack: Stack) -> None:
    loading.preload(stack)
    parent = forking.connect()
    folder = parent.receive()
    # Whatever a killed process leaves in temporary files goes with the worker's folder.
    tempfile.tempdir = folder
    adapter = loading.load(stack)
    # Frameworks write pages about each program that fails. A finding's script shows that again.
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    parent.send("ready")

    spent = 0.0
    numbers = itertools.count()
    while True:
        texts, syntax = parent.receive()
        for text in texts:
            file = Path(folder, f"program_{os.getpid()}_{next(numbers)}.py")
            execution = run_source(adapter, syntax, text, file)
            seconds = _cpu_seconds() - spent
            spent += seconds
            parent.send((execution, seconds, peak_megabytes()))


def peak_megabytes() -> float:
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def _cpu_seconds() -> float:
    """Including that of the compilers which the framework has run."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


if __name__ == "__main__":
    _serve(Stack.from_json(json.loads(sys.argv[1])))
