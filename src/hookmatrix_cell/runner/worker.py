"""The process that imports the framework and runs pytest: `worker.py JOB CHANNEL [PYTEST_ARGS]`."""

from __future__ import annotations

import faulthandler
import json
import os
import resource
import signal
import socket
import sys
from pathlib import Path
from typing import Any


class Channel:
    """The line to the supervisor. Each event waits for its answer, which keeps it in step with the output."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._file = socket.socket(fileno=descriptor).makefile("rwb")
        self._process = os.getpid()
        self.finished: set[str] = set(json.loads(self._file.readline()))

    def send(self, event: str, **fields: Any) -> None:
        if os.getpid() != self._process:  # a test forked, and its child ran on into pytest
            os._exit(0)
        try:
            self._file.write(json.dumps({"event": event, **fields}, default=repr).encode() + b"\n")
            self._file.flush()
            answered = self._file.read(1)
        except OSError:
            answered = None
        if not answered:
            os._exit(1)


def _print_problems(event: str, **fields: Any) -> None:
    if event == "problem":
        print(fields["message"], file=sys.stderr)


def main(job_path: Path, descriptor: str, extra_args: list[str]) -> int:
    del sys.path[0]  # this file's folder, whose modules would hide a suite's own
    import pytest

    from hookmatrix_cell.protocol.job import Job
    from hookmatrix_cell.runner.launch import pytest_arguments
    from hookmatrix_cell.runner.preflight import Preflight
    from hookmatrix_cell.runner.recorder import Recorder
    from hookmatrix_cell.runner.selection import Selection

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR2, file=os.dup(2))
    job = Job.read(job_path)
    channel = None if descriptor == "-" else Channel(int(descriptor))
    send = channel.send if channel else _print_problems
    plugins = [Preflight(job, send), Selection(job, channel.finished if channel else set(), send), Recorder(send)]

    os.chdir(job_path.parent / job.suite)
    sys.argv = ["pytest", *pytest_arguments(job, job_path.parent), *extra_args]
    status = int(pytest.main(sys.argv[1:], plugins=plugins))
    send("done", status=status)
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
