"""Entries, where they apply, and what they accept."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from hookmatrix_cell.departure import Departure, same

FROM_OVERLAY = "from_overlay"
"""Set in an observation when a user's file had a say in the verdict, so that a proposal can carry that along."""


class ExpectationError(Exception):
    """An expectations file is wrong. The message names the file, the entry, the cause and the next step."""


def release_of(version: str) -> Version | None:
    """The release that a build belongs to: 2.14.0.dev1, 2.14.0a0+git12ab and 2.14.0+cpu are all 2.14.0."""
    try:
        parsed = Version(version)
    except InvalidVersion:
        digits = re.match(r"\d+(\.\d+)*", version)
        return Version(digits.group()) if digits else None
    return Version(parsed.base_version + ("" if parsed.post is None else f".post{parsed.post}"))


@dataclass(frozen=True, kw_only=True)
class Situation:
    """One case in one mode of one cell. `version_of` gives None for a package that is not installed."""

    case: str
    mode: str
    device: str
    version_of: Callable[[str], str | None]


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Where an entry applies. No modes or no devices means all of them."""

    origin: str
    cases: tuple[str, ...]
    modes: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    versions: Mapping[str, SpecifierSet] = field(default_factory=dict)

    def covers(self, situation: Situation) -> bool:
        return (
            situation.case in self.cases
            and (not self.modes or situation.mode in self.modes)
            and (not self.devices or situation.device in self.devices)
            and all(_within(situation.version_of(name), allowed) for name, allowed in self.versions.items())
        )


def _within(version: str | None, allowed: SpecifierSet) -> bool:
    release = None if version is None else release_of(version)
    return release is not None and allowed.contains(release, prereleases=True)


@dataclass(frozen=True, kw_only=True)
class Entry:
    scope: Scope
    kind: str
    reason: str
    intended: bool | None = None
    link: str | None = None
    observed: Mapping[str, Any] = field(default_factory=dict)
    warning: str | None = None
    exception: str | None = None
    message: str | None = None
    after: str | None = None
    signal: str | None = None
    missing: str | None = None

    def mismatch(self, seen: Departure) -> str | None:
        """How a departure is not the recorded one, or None if it is."""
        for name in ("kind", "missing", "signal", "exception", "after"):
            if getattr(self, name) != getattr(seen, name):
                return f"it records {name} = {getattr(self, name)!r}, and this run gave {getattr(seen, name)!r}"
        for name in ("message", "warning"):
            pattern = getattr(self, name)
            if pattern is not None and not re.search(pattern, getattr(seen, name) or ""):
                return f"its {name} pattern {pattern!r} does not match"
        if not same(dict(self.observed), dict(seen.observed)):
            return f"it records observed = {dict(self.observed)}, and this run gave {dict(seen.observed)}"
        return None


@dataclass(frozen=True, kw_only=True)
class ExpectationFile:
    path: Path
    framework: str
    entries: tuple[Entry, ...] = ()
    cancels: tuple[Scope, ...] = ()

    def speaks_of(self, situation: Situation) -> bool:
        return any(scope.covers(situation) for scope in (*self.cancels, *(entry.scope for entry in self.entries)))


def find(layers: Sequence[ExpectationFile], situation: Situation) -> Entry | None:
    """The entry in force. The last file that speaks of the situation decides, by an entry or by a cancellation."""
    for layer in reversed(layers):
        entries = [entry for entry in layer.entries if entry.scope.covers(situation)]
        if len(entries) > 1:
            raise ExpectationError(
                f"{entries[0].scope.origin} and {entries[1].scope.origin} both cover {situation.case} in "
                f"{situation.mode} mode; narrow the modes, devices or versions of one of them"
            )
        if entries:
            return entries[0]
        if any(scope.covers(situation) for scope in layer.cancels):
            return None
    return None
