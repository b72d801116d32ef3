"""The records of results.json. Users keep these files, so a field may be added but never changed or removed."""

from __future__ import annotations

import collections
import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from hookmatrix.errors import ExitCode
from hookmatrix.matrix.selection import Chosen
from hookmatrix_cell.protocol.job import label
from hookmatrix_cell.protocol.outcomes import Kind, Outcome

SCHEMA = 1
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
ShardText = Annotated[str, Field(pattern=r"^[1-9][0-9]{0,2}/[1-9][0-9]{0,2}$")]


class Status(str, enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    MISSING = "missing"
    NOT_RUN = "not-run"


@dataclass(slots=True, kw_only=True)
class CaseResult:
    """One case in one mode. In the file, a field that has its default is left out."""

    id: str
    mode: str | None
    outcome: Outcome
    topic: str | None = None
    summary: str | None = None
    kind: Kind | None = None
    reason: str | None = None
    link: str | None = None
    intended: bool | None = None
    expected: Any = None
    observed: Any = None
    observation: dict[str, Any] | None = None
    nodeid: str | None = None
    file: str | None = None
    line: int | None = None
    duration: Seconds = 0.0
    traceback: str | None = None
    output: str | None = None

    @property
    def label(self) -> str:
        return label(self.id, self.mode)


@dataclass(frozen=True, kw_only=True)
class SuiteRecord:
    hash: str
    builtin: bool
    path: str | None = None
    """Relative to the folder that the run started in, if it lay within it."""


@dataclass(frozen=True, kw_only=True)
class InstallRecord:
    kind: Literal["file", "folder", "requirement"]
    spec: str
    hash: str | None = None


@dataclass(frozen=True, kw_only=True)
class Definition:
    """What the matrix and the settings said of the cell."""

    hash: str
    version: str | None = None
    python: str | None = None
    chip: str | None = None
    base_image: str | None = None
    system_packages: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    modes: list[str] = field(default_factory=list)
    memory: str | None = None
    cpus: float | None = None
    shm: str | None = None
    case_timeout: Seconds | None = None
    cell_timeout: Seconds | None = None


@dataclass(frozen=True, kw_only=True)
class CellResult:
    """`framework` and `device` are empty for a JUnit file from elsewhere."""

    id: str
    framework: str
    device: str
    status: Status
    reason: str | None = None
    chosen: Chosen = Chosen.DEFAULT
    experimental: bool = False
    partial: bool = False
    stale: bool = False
    run: str | None = None
    started: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    shard: ShardText | None = None
    pytest_args: list[str] = field(default_factory=list)
    definition: Definition | None = None
    suite: SuiteRecord | None = None
    installs: list[InstallRecord] = field(default_factory=list)
    engine: str | None = None
    platform: str | None = None
    image: str | None = None
    image_id: str | None = None
    image_digest: str | None = None
    python: str | None = None
    framework_version: str | None = None
    device_name: str | None = None
    driver: str | None = None
    card: str | None = None
    packages: dict[str, str] = field(default_factory=dict)
    base_packages: dict[str, str] | None = None
    """The packages beneath what was installed on top, if anything was."""
    timings: dict[str, Seconds] = field(default_factory=dict)
    modes_not_run: list[str] = field(default_factory=list)
    collected: list[str] = field(default_factory=list)
    collected_hash: str | None = None
    """Of the cases of all shards together."""
    cases: list[CaseResult] = field(default_factory=list)

    @property
    def counts(self) -> collections.Counter[Outcome]:
        return collections.Counter(case.outcome for case in self.cases)

    @property
    def unexpected(self) -> list[CaseResult]:
        failing = {outcome for outcome in Outcome if outcome.unexpected}
        return [case for case in self.cases if case.outcome in failing]

    @property
    def exit_code(self) -> ExitCode:
        """What this cell adds to the run's exit code."""
        excused = self.experimental and self.chosen is not Chosen.NAME
        if excused or self.status is Status.PASSED or (self.status is Status.NOT_RUN and self.chosen is Chosen.DEFAULT):
            return ExitCode.OK
        return ExitCode.UNEXPECTED if self.status is Status.FAILED else ExitCode.COULD_NOT_RUN


@dataclass(frozen=True, kw_only=True)
class Earlier:
    """A result that an earlier run left in the output folder. It does not count."""

    id: str
    status: Status
    started: str | None = None
    stale: bool = False


@dataclass(frozen=True, kw_only=True)
class Results:
    """One cell's results.json, or the merged one."""

    schema: Literal[1] = 1
    merged: bool = False
    earlier: list[Earlier] = field(default_factory=list)
    cells: list[CellResult]

    @property
    def no_cell_ran(self) -> bool:
        return not any(cell.status is Status.PASSED or cell.exit_code for cell in self.cells)

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.COULD_NOT_RUN if self.no_cell_ran else max(cell.exit_code for cell in self.cells)


def judge(cases: Sequence[CaseResult]) -> tuple[Status, str | None]:
    """The status of a cell that ran to its end, and the reason if that is `error`."""
    outcomes = {case.outcome for case in cases}
    if any(outcome.unexpected for outcome in outcomes):
        return Status.FAILED, None
    if any(outcome.executed for outcome in outcomes):
        return Status.PASSED, None
    if not cases:
        return Status.ERROR, "nothing executed: no case was collected; check the suite and the pytest arguments"
    what = " or ".join(sorted(outcome.value for outcome in outcomes))
    return Status.ERROR, f"nothing executed: every case was {what}, the first because: {cases[0].reason}"
