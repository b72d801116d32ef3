"""How a hunt differs from a run of the hook suite."""

from __future__ import annotations

import dataclasses
import json

from hookmatrix.errors import UsageError
from hookmatrix.matrix.cell import Cell
from hookmatrix.settings import SWITCHES, Settings, flag, variable
from hookmatrix_cell.protocol.hunt import PLUGIN, Finding, HuntJob
from hookmatrix_cell.protocol.job import Job


def with_hook_suite(cell: Cell, settings: Settings) -> Cell:
    """A hunt steers by the hook suite's expectations, whichever suite the matrix gives the cell."""
    for name in ("suite", *SWITCHES):
        if getattr(settings, name):
            advice = f"leave out {flag(name)} and {variable(name)}"
            raise UsageError(f"a hunt makes its own programs and runs no suite; {advice}")
    return dataclasses.replace(cell, suite=None, extra_cases=(), deselect=())


def as_hunt(job: Job, minutes: float, replays: tuple[Finding, ...]) -> Job:
    """The cell's time limit comes on top of the hunt's, and the limit for one case holds for one program."""
    parts = job.shard[1] if job.shard else 1
    hunt = HuntJob(minutes=minutes, seed=job.seed, parts=parts, longest_wait=job.case_timeout, replays=replays)
    limit = job.cell_timeout + minutes * 60
    return dataclasses.replace(
        job,
        pytest_args=["-p", PLUGIN, f"--hunt-job={json.dumps(dataclasses.asdict(hunt))}", *job.pytest_args],
        # A finding can be in eager mode, though the cell hunts only in others.
        modes=[] if replays else job.modes,
        cases_per_worker=job.cases_per_worker if replays else 1,
        case_timeout=limit,
        cell_timeout=limit,
    )
