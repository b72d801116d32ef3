"""Child processes that end with the run."""

from __future__ import annotations

import collections
import contextlib
import os
import re
import selectors
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from hookmatrix.errors import CellError
from hookmatrix.system.task import Task

Command = Sequence[str | Path]

_LONGEST_LINE = 8 << 20
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Lines:
    """Cuts a stream of bytes into lines of text."""

    def __init__(self, on_line: Callable[[str], None]) -> None:
        self._on_line = on_line
        self._rest = b""

    def feed(self, data: bytes) -> None:
        *lines, self._rest = (self._rest + data).split(b"\n")
        for line in lines:
            self._on_line(line.decode(errors="replace"))
        if len(self._rest) > _LONGEST_LINE:
            self.close()

    def close(self) -> None:
        if self._rest:
            self.feed(b"\n")


def follow(
    command: Command, task: Task, out: Lines, err: Lines, env: Mapping[str, str], cwd: Path | None = None
) -> int:
    """Run a command, passing its output on, and return its exit status."""
    task.cancellation.check()
    try:
        process = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise CellError(f"cannot run {command[0]}: {error.strerror}; install it or put it on PATH") from None
    assert process.stdout
    assert process.stderr
    with process, task.cancellation.calling(lambda: _stop(process)), selectors.DefaultSelector() as selector:
        try:
            selector.register(process.stdout, selectors.EVENT_READ, out)
            selector.register(process.stderr, selectors.EVENT_READ, err)
            while selector.get_map():
                ready = selector.select(0.5)
                if not ready and process.poll() is not None:  # something that it started still holds the pipes
                    break
                for key, _ in ready:
                    if data := os.read(key.fd, 1 << 16):
                        key.data.feed(data)
                    else:
                        selector.unregister(key.fileobj)
            out.close()
            err.close()
            return process.wait()
        finally:
            _stop(process)


def run_step(what: str, command: Command, task: Task, env: Mapping[str, str]) -> None:
    """Run one step of a build. Its failure is the cell's, and carries the end of its output."""

    def attempt() -> None:
        tail: collections.deque[str] = collections.deque(maxlen=15)

        def on_line(line: str) -> None:
            if line := _ESCAPE.sub("", line).rstrip().rpartition("\r")[2]:
                tail.append(line[:500])
                task.log(line)
                task.show(line)

        status = follow(command, task, Lines(on_line), Lines(on_line), env)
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
