"""`python -m hookmatrix_cell.runner JOB [--direct]`. With --direct, pytest gets the terminal and no supervisor."""

import os
import sys
from pathlib import Path

from hookmatrix_cell.protocol.job import Job
from hookmatrix_cell.runner.launch import WORKER, worker_environment
from hookmatrix_cell.runner.supervisor import Supervisor

path = Path(sys.argv[1]).resolve()
if sys.argv[2:3] == ["--direct"]:
    os.execve(sys.executable, [sys.executable, "-u", WORKER, *sys.argv[1:]], worker_environment(Job.read(path)))
sys.exit(Supervisor(path).run())
