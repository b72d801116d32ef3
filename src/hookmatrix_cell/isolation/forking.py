"""New children in milliseconds: a template process imports the framework once, does no work, and forks each child.

A fork of a process that has done work is not safe. torch and MindSpore hang in it, and a card's driver refuses it.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any

from hookmatrix_cell.isolation.child import Parent
from hookmatrix_cell.isolation.process import Handle, Interpreter, Process

_IS_TEMPLATE = "_HOOKMATRIX_TEMPLATE"


class Template:
    """Starts children that call `connect`. Where a fork is not safe, each is a new Python."""

    def __init__(self, interpreter: Interpreter, *, may_fork: bool) -> None:
        self._interpreter = interpreter
        self._may_fork = may_fork and sys.platform == "linux"
        self._process: Process | None = None

    def launch(self, output: int, descriptors: Sequence[int]) -> Handle:
        if self._may_fork and self._process is None:
            self._start()
        if self._process is not None:
            self._process.send(("fork", dict(os.environ)))
            with contextlib.suppress(OSError):
                for descriptor in (output, *descriptors):
                    send_handle(self._process.channel, descriptor, self._process.pid)
            if pid := _answer_of(self._process):
                return _Fork(pid, self._process)
            self.close()
        return self._interpreter.launch(output, descriptors)

    def close(self) -> None:
        if self._process is not None:
            self._process.close()
            self._process = None

    def _start(self) -> None:
        # If the template cannot start, a new Python fails in the same way, and its output then shows why.
        variables = {**self._interpreter.variables, _IS_TEMPLATE: "1"}
        self._process = Process(replace(self._interpreter, variables=variables), on_output=lambda data: None)
        self._may_fork = bool(_answer_of(self._process))
        if not self._may_fork:
            self.close()


@dataclass
class _Fork:
    """Only the template, which is the fork's parent, can learn how it ended."""

    pid: int
    template: Process
    status: int | None = None

    def poll(self) -> int | None:
        return self._ask(os.WNOHANG)

    def wait(self) -> int:
        return self._ask(0) or 0

    def _ask(self, options: int) -> int | None:
        if self.status is None and not self.template.channel.closed:
            self.template.send(("wait", (self.pid, options)))
            self.status = _answer_of(self.template)
        if self.status is None and self.template.status is not None:
            self.status = -signal.SIGKILL
        return self.status


def _answer_of(template: Process) -> Any:
    """None if it has died."""
    while template.status is None:
        if messages := template.receive():
            return messages[0]
    return None


# The child's side


def thread_count() -> int:
    return sum(1 for _ in Path("/proc/self/task").glob("*"))


def connect(*, has_done_work: bool = False) -> Parent:
    """For a child of a `Template`, once it has imported all that it needs. In the template, only the forks return."""
    parent = Parent.connect()
    if not os.environ.pop(_IS_TEMPLATE, None):
        return parent
    parent.send(not has_done_work)
    own_variables = dict(os.environ)
    while True:
        command, argument = parent.receive()
        if command == "wait":
            pid, status = os.waitpid(*argument)
            parent.send(os.waitstatus_to_exitcode(status) if pid else None)
            continue
        output, *descriptors = [recv_handle(parent.channel) for _ in range(4)]
        pid = os.fork()
        os.setpgid(pid, pid)  # on both sides, since either may go first
        if pid == 0:
            parent.channel.close()
            os.environ.update(argument | own_variables)
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.close(output)
            return Parent(*descriptors)
        for descriptor in (output, *descriptors):
            os.close(descriptor)
        parent.send(pid)
