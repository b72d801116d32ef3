"""What the host asks a cell to do."""

from __future__ import annotations

import dataclasses
import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from hookmatrix_cell.protocol.outcomes import with_one_memory_signal
from hookmatrix_cell.protocol.stack import Stack

WORKERS = "_HOOKMATRIX_WORKERS"
"""A variable in each worker: how many workers the supervisor may run from the start."""
DEADLY_CONTROLS = "_HOOKMATRIX_DEADLY_CONTROLS"
"""A variable in each worker: the features whose controls have killed an earlier one, separated by spaces."""
SECOND_RUNS = "_HOOKMATRIX_SECOND_RUNS"
"""A variable in each worker: the labels of the cases that killed or hung an earlier one, as JSON."""
RUN_ONCE = "_HOOKMATRIX_RUN_ONCE"
"""A variable for the project's own tests, which fail cases on purpose. If it is set, the plugin runs none again."""
USUAL_ORDER = "_HOOKMATRIX_USUAL_ORDER"
"""A variable in each worker. Unless it is empty, what failed last time does not go first."""
ONLY_FILES = "_HOOKMATRIX_ONLY_FILES"
"""A variable in a worker or its child that needs only some of the suite's files: their paths, as JSON."""

_VOLATILE = re.compile(r"0x[0-9a-fA-F]+|(?<![\w.])/[^\s'\":]+|\b[0-9a-f]{12,}\b")


@dataclass(frozen=True, kw_only=True)
class Job:
    """Paths are relative to the folder of the job's file."""

    stack: Stack | None
    """None runs the suite with no preflight. The host never accepts such a run as a cell's result."""
    custom_names: list[str] = field(default_factory=list)
    suite: str
    hook_plugin: bool = False
    expectations: list[str] = field(default_factory=list)
    user_paths: dict[str, str] = field(default_factory=dict)
    """For messages: the path by which the user knows the suite's folder and each expectation file."""
    modes: list[str] = field(default_factory=list)
    quick: bool = False
    watch: bool = False
    deselect: list[str] = field(default_factory=list)
    only: list[str] | None = None
    """The labels of the cases to run; see `label`."""
    only_files: list[str] = field(default_factory=list)
    """The files of those cases, if an earlier run has collected and checked this very suite."""
    failed_before: dict[str, str] = field(default_factory=dict)
    """The cases to run first, by label, each with the `gist` of the reason for its last failure."""
    order_matters: bool = False
    """Whether a case's outcome may depend on those before it. In the hook suite it does not."""
    shard: list[int] | None = None
    seed: int = 0
    card_count: int = 0
    """How many cards the cell has leased. A device without cards has 0."""
    workers: int = 1
    """At most. A cell starts fewer if it has too few cases."""
    workers_must_fit: bool = False
    """Whether it also starts fewer if its own cores or memory are too few."""
    cases_per_worker: int = 1
    pytest_args: list[str] = field(default_factory=list)
    case_timeout: float = 300
    cell_timeout: float = 3600
    events: bool = True

    @property
    def shares_cases(self) -> bool:
        """Whether the supervisor hands the cases out. Otherwise one worker runs all that it collects."""
        return self.workers > 1

    def dumps(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=2)

    @classmethod
    def read(cls, path: Path) -> Job:
        data = json.loads(path.read_text(encoding="utf-8"))
        return cls(**data | {"stack": data["stack"] and Stack.from_json(data["stack"])})


def label(case_id: str, mode: str | None) -> str:
    """One case in one mode, as reports and `repro --case` write it."""
    return f"{case_id}@{mode}" if mode else case_id


def gist(reason: str | None) -> str:
    """A reason's first line, without the addresses, paths and signals that change from run to run."""
    return with_one_memory_signal(_VOLATILE.sub("", (reason or "").partition("\n")[0]))
