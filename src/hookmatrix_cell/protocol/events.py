"""What a worker tells its supervisor, and the supervisor tells the host. Each event is one line of JSON."""

from __future__ import annotations

import json
from dataclasses import dataclass, field

from hookmatrix_cell.protocol.job import label
from hookmatrix_cell.protocol.outcomes import Identity, Kind, Outcome, Verdict

PREFIX = "@hookmatrix "
"""Marks an event among the other lines of a cell's standard error."""

START_OF_CASE = b"\0hookmatrix: a case starts\0"
"""Stands in a worker's output, so that the supervisor can divide that by case while the worker goes on."""


@dataclass(frozen=True, kw_only=True)
class Environment:
    """What the interpreter holds, before the framework is imported."""

    python: str
    packages: dict[str, str]
    base_packages: dict[str, str] | None
    """The packages beneath an overlay, if there is one."""
    installed: dict[str, list[str]]
    """The modules of each package that --install named."""
    settings: dict[str, str] = field(default_factory=dict)
    """The framework's documented settings that the cell runs under, each with its value."""


@dataclass(frozen=True, kw_only=True)
class Ready:
    """The preflight passed: the framework computed on this device."""

    version: str
    location: str
    device: str
    device_name: str | None
    driver: str | None
    modes_not_run: list[str]


@dataclass(frozen=True, kw_only=True)
class Collected:
    labels: list[str]
    """The cases of this shard."""
    total: int
    digest: str
    """Like `total`, of the cases of all shards together."""
    narrowed: bool
    batches: list[list[str]]
    """Cases that one worker should run together, such as those that share a pair of ranks."""


@dataclass(frozen=True, kw_only=True)
class Next:
    """A worker asks for cases to run."""


@dataclass(frozen=True, kw_only=True)
class CaseStarted(Identity):
    nodeid: str
    file: str | None = None
    line: int | None = None
    source: list[str] | None = None

    @property
    def label(self) -> str:
        return label(self.id, self.mode)


@dataclass(frozen=True, kw_only=True)
class CaseJudged(Verdict):
    retries: int = 0
    duration: float = 0.0

    def __post_init__(self) -> None:
        # JSON gives these back as plain strings.
        object.__setattr__(self, "outcome", Outcome(self.outcome))
        if self.kind is not None:
            object.__setattr__(self, "kind", Kind(self.kind))


@dataclass(frozen=True, kw_only=True)
class IfCrashed(CaseJudged):
    """The verdict that stands if the worker dies now. It says where in the case that was."""


@dataclass(frozen=True, kw_only=True)
class Rerun:
    """The case or its control runs again, and so its time limit starts again."""


@dataclass(frozen=True, kw_only=True)
class CaseEnded(CaseStarted, CaseJudged):
    """A case with its outcome, or a file that could not be collected."""

    output: str | None = None


@dataclass(frozen=True, kw_only=True)
class Withdrawn:
    """A case ran out of its usual place, and that run does not count."""

    label: str
    failure: str | None
    """The reason, if it failed."""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far a long case has come."""

    text: str


@dataclass(frozen=True, kw_only=True)
class Watched:
    """A worker's tests were watched, and registered this many hooks."""

    hooks: int


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Something went wrong with the cell, not with one of its cases."""

    message: str
    output: str = ""


@dataclass(frozen=True, kw_only=True)
class Done:
    """The last event, with the exit status that is to follow."""

    status: int


Event = (
    Environment
    | Ready
    | Collected
    | Next
    | CaseStarted
    | CaseJudged
    | IfCrashed
    | Rerun
    | CaseEnded
    | Withdrawn
    | Progress
    | Watched
    | Problem
    | Done
)
_BY_NAME = {kind.__name__: kind for kind in Event.__args__}


def is_routine(event: Event) -> bool:
    """Whether a case starts, or ends as expected. Nobody waits for such an event to arrive."""
    if isinstance(event, CaseJudged):
        return not event.outcome.unexpected
    return isinstance(event, CaseStarted)


def dumps(event: Event) -> str:
    return json.dumps({"event": type(event).__name__, **vars(event)}, default=repr)


def loads(line: str | bytes | bytearray) -> Event:
    """Raise ValueError if the line is not an event."""
    fields = json.loads(line)
    try:
        event: Event = _BY_NAME[fields.pop("event")](**fields)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"not an event: {error}") from None
    return event
