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
from hookmatrix_cell.protocol.expectations import WITHOUT_HOOKS, Review
from hookmatrix_cell.protocol.hunt import SEARCH
from hookmatrix_cell.protocol.job import label
from hookmatrix_cell.protocol.outcomes import Kind, Outcome

SCHEMA = 1
SIDE_MARK = "~"
"""Follows the cell's name in the id of a side result: one that is kept beside the cell's own, such as a hunt's."""
UNFINISHED_RUN = "(run)"
"""The id of the entry in merged results which says that a run ended before it began a cell."""
LIBRARY_FOLDER = "libraries"
"""Where in the hook suite's folder the cases of real libraries lie."""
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
    retries: int = 0
    """How often the test was run again by its own suite or tool."""
    failed_control: str | None = None
    """The feature that does not work even without a hook, if that is the cause of the outcome.

    It is "without_hooks" if the case itself breaks in the same way when it registers no hook.
    """
    repeated: bool | None = None
    """For an unexpected outcome, whether a second run had the same. None if there was no second run."""
    cause: str | None = None
    """For `differs` and `unsupported`, a name in the cell's `causes`, if the expectation gives one."""
    hooks: dict[str, str] | None = None
    """The state of each hook by its name, if the case compared a model with eager mode."""
    source: list[str] = field(default_factory=list)
    """Keys of the cell's `sources`: the case's function, and its parameters."""
    calls: list[str] = field(default_factory=list)
    """Keys of the cell's `sources`: the calls that a case made if it did not pass, and the code behind them."""
    case_script: str | None = None
    """A failed case as a script that needs only the framework, if it can be written so. The cell has not run it."""

    @property
    def script(self) -> str | None:
        """The script that shows the failure, if a hunt found it."""
        script = (self.observation or {}).get("script")
        return script if isinstance(script, str) else None

    @property
    def label(self) -> str:
        return label(self.id, self.mode)

    @property
    def is_in_library_folder(self) -> bool:
        return (self.nodeid or "").startswith(f"{LIBRARY_FOLDER}/")


@dataclass(frozen=True, kw_only=True)
class CauseRecord:
    """What in the framework lies behind one or more differences."""

    summary: str
    intended: bool | None = None
    link: str | None = None
    review: Review | None = None
    """What a check against the framework's own promises found. None means the same as "not-reviewed"."""
    evidence: str | None = None
    """What the review rests on."""
    library: str | None = None
    """The package in which the cause lies, if that is not the framework."""
    workaround: str | None = None
    script: str | None = None
    """The text of a script that shows the difference in the framework's own API."""
    versions: list[dict[str, str]] = field(default_factory=list)
    """The `versions` of its entries, such as [{"torch": ">=2.13"}]; it holds where any of them does.

    Empty if an entry is not limited to any releases.
    """


@dataclass(frozen=True, kw_only=True)
class SuiteRecord:
    hash: str
    builtin: bool
    path: str | None = None
    """Relative to the folder that the run started in."""
    expectations: str | None = None
    """A hash of the user's expectation files."""
    extra_cases: str | None = None
    """A hash of the cases that ran beside the hook suite."""
    libraries: str | None = None
    """A hash of the libraries' cases and pins, if they were asked for and the framework has any."""


@dataclass(frozen=True, kw_only=True)
class InstallRecord:
    kind: Literal["file", "folder", "list", "requirement"]
    spec: str
    hash: str | None = None
    extras: list[str] = field(default_factory=list)
    """Of a file or a folder. For a list in a pyproject.toml, its dependency groups."""
    from_matrix: bool = False


def with_extras(text: str, extras: Sequence[str]) -> str:
    return f"{text}[{','.join(extras)}]" if extras else text


@dataclass(frozen=True, kw_only=True)
class Definition:
    """What the matrix and the settings said of the cell."""

    hash: str
    matrix: str | None = None
    """The file that --matrix named, as seen from the user's folder."""
    installs: str | None = None
    """A hash of what the matrix says to install, whatever --install replaced."""
    version: str | None = None
    python: str | None = None
    chip: str | None = None
    device_type: str | None = None
    """What the framework calls the device, if not by its name."""
    base_image: str | None = None
    system_packages: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    modes: list[str] = field(default_factory=list)
    extra_modes: list[str] = field(default_factory=list)
    """The names of the modes that the matrix adds to the framework's own."""
    memory: str | None = None
    cpus: float | None = None
    shm: str | None = None
    case_timeout: Seconds | None = None
    cell_timeout: Seconds | None = None
    card_count: int = 1
    ready_made: bool | None = None
    """Whether the cell names an image that is used as it is."""


@dataclass(frozen=True, kw_only=True)
class CellResult:
    """`framework` and `device` are empty for a JUnit file from elsewhere."""

    id: str
    framework: str
    device: str
    status: Status
    reason: str | None = None
    notes: list[str] = field(default_factory=list)
    """What a reader must know beside the status, such as another version than the matrix's."""
    chosen: Chosen = Chosen.DEFAULT
    experimental: bool = False
    partial: bool = False
    stale: bool = False
    run: str | None = None
    started: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    shard: ShardText | None = None
    pytest_args: list[str] = field(default_factory=list)
    only: list[str] | None = None
    """The cases that `repro` asked for."""
    quick: bool = False
    libraries: bool = False
    watch: bool = False
    hooks_watched: Annotated[int, Field(ge=0)] | None = None
    """How many registrations the watcher saw. None if it did not watch."""
    hunt_minutes: Seconds | None = None
    """Set if the cell hunted, in place of running a suite."""
    definition: Definition | None = None
    harness: str | None = None
    """A hash of the cell side: the runner, the plugin and the adapters."""
    suite: SuiteRecord | None = None
    installs: list[InstallRecord] = field(default_factory=list)
    installed: dict[str, list[str]] | None = None
    """The packages that `installs` came to in the cell, each with its modules."""
    engine: str | None = None
    platform: str | None = None
    image: str | None = None
    image_id: str | None = None
    image_digest: str | None = None
    python: str | None = None
    framework_version: str | None = None
    settings: dict[str, str] = field(default_factory=dict)
    """The framework's documented settings that the cell ran under, each with its value."""
    computed_on: str | None = None
    """The device on which the preflight's result lay."""
    device_name: str | None = None
    driver: str | None = None
    card: str | None = None
    cards_leased: int = 0
    packages: dict[str, str] = field(default_factory=dict)
    base_packages: dict[str, str] | None = None
    """The packages beneath what was installed on top, if anything was."""
    timings: dict[str, Seconds] = field(default_factory=dict)
    modes_not_run: list[str] = field(default_factory=list)
    collected: list[str] = field(default_factory=list)
    collected_hash: str | None = None
    """Of the cases of all shards together."""
    collected_total: Annotated[int, Field(ge=0, lt=2**32)] | None = None
    """The number of those cases."""
    causes: dict[str, CauseRecord] = field(default_factory=dict)
    """By name, the causes that the cases met."""
    sources: dict[str, str] = field(default_factory=dict)
    """Pieces of code, each stored once under a hash of its text."""
    cases: list[CaseResult] = field(default_factory=list)

    @property
    def cell_id(self) -> str:
        """The name of the cell that ran, also for a side result."""
        return self.id.partition(SIDE_MARK)[0]

    @property
    def is_side_result(self) -> bool:
        return bool(self.framework) and SIDE_MARK in self.id

    @property
    def is_hunt(self) -> bool:
        return self.hunt_minutes is not None

    def text_of(self, keys: Sequence[str]) -> str:
        """The code that a case's `source` or `calls` names."""
        return "\n\n".join(self.sources[key] for key in keys if key in self.sources)

    @property
    def counts(self) -> collections.Counter[Outcome]:
        return collections.Counter(case.outcome for case in self.cases)

    @property
    def unexpected(self) -> list[CaseResult]:
        failing = {outcome for outcome in Outcome if outcome.unexpected}
        return [case for case in self.cases if case.outcome in failing]

    @property
    def own_failures(self) -> list[CaseResult]:
        """The unexpected outcomes that no failed control accounts for."""
        return [case for case in self.unexpected if not case.failed_control]

    @property
    def searches(self) -> list[CaseResult]:
        """In a hunt, the case that gives each mode's account."""
        return [case for case in self.cases if self.is_hunt and case.topic == SEARCH]

    @property
    def failed_controls(self) -> list[list[CaseResult]]:
        """The other unexpected outcomes, grouped by their one cause."""
        groups: dict[str, list[CaseResult]] = {}
        for case in self.unexpected:
            if case.failed_control == WITHOUT_HOOKS:
                groups.setdefault(case.reason or "", []).append(case)
            elif case.failed_control:
                groups.setdefault(case.failed_control, []).append(case)
        return list(groups.values())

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
    from_elsewhere: list[str] = field(default_factory=list)
    """The merged cells whose own files never lay in this folder."""
    cells: list[CellResult]

    @property
    def no_cell_ran(self) -> bool:
        return not any(cell.status is Status.PASSED or cell.exit_code for cell in self.cells)

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.COULD_NOT_RUN if self.no_cell_ran else max(cell.exit_code for cell in self.cells)


def status_of(cases: Sequence[CaseResult]) -> tuple[Status, str | None]:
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
