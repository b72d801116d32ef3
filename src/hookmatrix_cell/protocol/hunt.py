"""What the host asks of a hunt, and what a hunt reports."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

PLUGIN = "hookmatrix_cell.hunt.plugin"
DEFAULT_MINUTES = 5.0
SEARCH = "search"
"""The id, and the topic, of the case that stands for the search in one mode."""


class Standing(str, enum.Enum):
    """What a group of failures turned out to be. `new` and `not-replayed` fail the run."""

    NEW = "new"
    KNOWN = "known"
    NEEDS_NO_HOOK = "needs-no-hook"
    NOT_REPLAYED = "not-replayed"


@dataclass(frozen=True, kw_only=True)
class Finding:
    name: str
    standing: Standing
    mode: str
    """The mode of the script. It is eager for a failure that needs no other."""
    symptom: str
    """`wrong`, `raises`, `crashes` or `hangs`."""
    expected: str
    observed: str
    script: str
    traits: tuple[str, ...]
    """The traits of each hook, from which a trigger can be made."""
    number: int
    """The place, in the seed's sequence, of the first program that failed so."""
    count: int = 1
    note: str = ""
    """For a failure that did not replay, what happened when it was tried again."""
    cause: str | None = None
    reason: str = ""
    """For a known one, these two are those of the entry whose sign it has."""

    @property
    def fails_the_run(self) -> bool:
        return self.standing in (Standing.NEW, Standing.NOT_REPLAYED)

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Finding:
        return cls(**{**fields, "standing": Standing(fields["standing"]), "traits": tuple(fields["traits"])})


@dataclass(frozen=True, kw_only=True)
class HuntJob:
    minutes: float = DEFAULT_MINUTES
    seed: int = 0
    parts: int = 1
    """Into how many parts each mode's sequence is cut. The host gives the number of shards."""
    longest_wait: float = 300
    """The seconds after which any one program counts as hung."""
    replays: tuple[Finding, ...] = ()
    """Findings whose scripts are to be run, in place of a search."""

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> HuntJob:
        return cls(**{**fields, "replays": tuple(map(Finding.from_fields, fields.get("replays", ())))})


@dataclass(frozen=True, kw_only=True)
class LeftOut:
    """The programs that one trigger left out."""

    trigger: str
    case: str
    reason: str
    programs: int
    tried: int
    """How many of them were run all the same."""
    right: int
    """How many of those were right."""


@dataclass(frozen=True, kw_only=True)
class HuntReport:
    """One mode's hunt. Each drawn program had no one right answer, was left out, was not compiled, or ran."""

    mode: str
    seed: int
    drawn: int
    no_opinion: int
    not_compiled: int
    ran: int
    left_out: tuple[LeftOut, ...] = ()
    findings: tuple[Finding, ...] = ()
    seconds: float = 0.0
    own_cpu_seconds: float = 0.0
    framework_cpu_seconds: float = 0.0
    """Of the child processes that ran programs. It leaves out the replays of scripts."""
    peak_megabytes: float = 0.0
    """The most that the test process has held, plus the most that one of those children has."""
