"""The process that imports the framework and runs pytest: `worker.py JOB [--direct PYTEST_ARGS]`."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
from pathlib import Path


def main(job_path: Path, *, direct: bool, extra_args: list[str]) -> int:
    del sys.path[0]  # this file's folder, whose modules would hide a suite's own
    import pytest

    from hookmatrix_cell.protocol import events
    from hookmatrix_cell.protocol.expectations import USER_PATHS
    from hookmatrix_cell.protocol.job import USUAL_ORDER, WORKERS, Job
    from hookmatrix_cell.runner.channel import Channel, Send, print_problems
    from hookmatrix_cell.runner.installed import InstalledCheck
    from hookmatrix_cell.runner.launch import pytest_arguments
    from hookmatrix_cell.runner.ordering import FailedFirst
    from hookmatrix_cell.runner.preflight import Preflight
    from hookmatrix_cell.runner.recorder import Recorder
    from hookmatrix_cell.runner.selection import Selection
    from hookmatrix_cell.runner.sharing import Sharing
    from hookmatrix_cell.runner.watching import WatchEvidence

    job = Job.read(job_path)
    suite = job_path.parent / job.suite
    user_paths = {str(job_path.parent.resolve() / copy): path for copy, path in job.user_paths.items()}
    os.environ[USER_PATHS] = json.dumps(user_paths)

    send: Send = print_problems
    finished: set[str] = set()
    plugins: list[object] = []
    if not direct:
        channel = Channel()
        send = channel.send
        finished = channel.finished
        job = dataclasses.replace(job, workers=int(os.environ[WORKERS]))  # the supervisor may have lowered it
        if job.shares_cases:
            plugins.append(Sharing(channel))
        elif job.failed_before and not os.environ[USUAL_ORDER]:
            failed_first = FailedFirst(job, send)
            plugins.append(failed_first)
            send = failed_first.send
    installed = InstalledCheck(send, job_path.parent)
    plugins += [Preflight(job, suite, installed, send), Selection(job, finished, send), Recorder(send), installed]
    if job.watch:
        plugins.append(WatchEvidence(send))

    os.chdir(suite)
    sys.argv = ["pytest", *pytest_arguments(job, job_path.parent), *extra_args]
    status = int(pytest.main(sys.argv[1:], plugins=plugins))
    send(events.Done(status=status))
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), direct="--direct" in sys.argv[2:3], extra_args=sys.argv[3:]))
