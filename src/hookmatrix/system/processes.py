"""Child processes that end with the run."""

from __future__ import annotations

import collections
import contextlib
import math
import os
import re
import selectors
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hookmatrix.errors import CellError
from hookmatrix.system.redaction import redact_output
from hookmatrix.system.task import Task
from hookmatrix_cell.protocol import events
from hookmatrix_cell.protocol.lifeline import lifeline

_LONGEST_LINE = 8 << 20
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(frozen=True, kw_only=True)
class Step:
    """One command. A run executes it and a dry run prints it."""

    command: list[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    """On top of those inherited. No process listing shows them."""
    folder: Path | None = None
    stdin: Path | None = None
    """Only for a command that is printed."""

    def shell_line(self) -> str:
        assignments = [f"{name}={shlex.quote(value)}" for name, value in self.variables.items()]
        line = " ".join([*assignments, shlex.join(self.command)])
        if self.stdin:
            line += f" < {shlex.quote(str(self.stdin))}"
        if self.folder:
            line = f"(cd {shlex.quote(str(self.folder))} && {line})"
        return line


class Lines:
    """Cuts a stream of bytes into lines of text."""

    def __init__(self, on_line: Callable[[str], None]) -> None:
        self._on_line = on_line
        self._rest = bytearray()

    def feed(self, data: bytes) -> None:
        *ends, start_of_next = data.split(b"\n")
        for end in ends:
            self._rest += end
            self._pass_on()
        self._rest += start_of_next
        # Output without line ends is cut, to bound the memory. An event has to stay whole.
        if len(self._rest) > _LONGEST_LINE and not self._rest.startswith(events.PREFIX.encode()):
            self._pass_on()

    def close(self) -> None:
        if self._rest:
            self._pass_on()

    def _pass_on(self) -> None:
        line = self._rest.decode(errors="replace")
        self._rest.clear()
        self._on_line(line)


def follow(
    step: Step, inherited: Mapping[str, str], task: Task, out: Lines, err: Lines, seconds: float = math.inf
) -> int:
    """Run a step, passing its output on, and return its exit status. Raise TimeoutError after so many seconds."""
    task.cancellation.check()
    deadline = time.monotonic() + seconds
    try:
        process = subprocess.Popen(
            step.command,
            env={**inherited, **step.variables},
            cwd=step.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise CellError(f"cannot run {step.command[0]}: {error.strerror}; install it or put it on PATH") from None
    with process, lifeline(process.pid), task.cancellation.calling(lambda: _stop(process)):
        try:
            _pass_output_on(process, out, err, deadline)
            return process.wait()
        finally:
            _stop(process)


def _pass_output_on(process: subprocess.Popen[bytes], out: Lines, err: Lines, deadline: float) -> None:
    assert process.stdout
    assert process.stderr
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ, out)
        selector.register(process.stderr, selectors.EVENT_READ, err)
        while selector.get_map():
            if time.monotonic() > deadline:
                raise TimeoutError
            # Asked first, so that all that an ended process has written is read below.
            has_ended = process.poll() is not None
            ready = selector.select(0.5)
            if has_ended and not ready:  # something that it started still holds the pipes
                break
            for key, _ in ready:
                data = os.read(key.fd, 1 << 16)
                if data:
                    key.data.feed(data)
                else:
                    selector.unregister(key.fileobj)
    out.close()
    err.close()


def run_step(what: str, step: Step, inherited: Mapping[str, str], task: Task) -> None:
    """Run one step of a build. Its failure is the cell's, and carries the end of its output."""

    def attempt() -> None:
        tail: collections.deque[str] = collections.deque(maxlen=15)

        def on_line(raw: str) -> None:
            # A progress bar redraws itself after each carriage return.
            line = _ESCAPE.sub("", raw).rstrip().rpartition("\r")[2]
            if line:
                tail.append(redact_output(line)[:500])
                task.log(line)
                task.show(line)

        status = follow(step, inherited, task, Lines(on_line), Lines(on_line))
        task.cancellation.check()
        if status:
            raise CellError(f"{what} failed with exit status {status}:\n" + "\n".join(tail))

    task.retrying(attempt)


def _stop(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
        os.killpg(process.pid, signal.SIGKILL)
