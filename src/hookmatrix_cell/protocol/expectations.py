"""What an expectations file holds: recorded ways in which a framework departs from a case."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

FROM_USER_FILE = "from_overlay"
"""Set in an observation when a user's file had a say in the verdict, so that a proposal can carry that along."""

CONTROL = "control"
"""Set in an observation that is a control's, to its `feature` and its `mode`."""

DISCLAIMED = "disclaimed"
"""Set in an observation when a vendor's disclaimer covers it, so that a proposal can repeat that entry as it was."""

WITHOUT_HOOKS = "without_hooks"
"""The name of a feature that every case leans on. Its control is the case itself, with no hook registered."""

USER_PATHS = "_HOOKMATRIX_USER_PATHS"
"""A variable in a cell. Its JSON maps the path of each copied file or folder to the path that the user knows."""

Review = Literal["defect", "documented", "unlike-torch", "not-reviewed"]
"""What a check of a cause against the framework's own promises found."""


class ExpectationError(Exception):
    """An expectations file is wrong. The message names the file, the entry, the cause and the next step."""


def release_of(version: str) -> str | None:
    """The release that a build belongs to: 2.14.0.dev1, 2.14.0a0+git12ab and 2.14.0+cpu are all 2.14.0."""
    match = re.match(r"v?(\d+(?:\.\d+)*)(?:(?:a|b|rc)\d+)?(\.post\d+)?", version)
    if match is None:
        return None
    return "".join(match.groups(default=""))


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Where an entry applies. No modes or no devices means all of them."""

    origin: str
    """The file and the line, for messages."""
    cases: tuple[str, ...]
    features: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    """A version range for each package."""


@dataclass(frozen=True, kw_only=True)
class Cause:
    """What in the framework lies behind one or more entries."""

    name: str
    summary: str
    intended: bool | None = None
    link: str | None = None
    review: Review | None = None
    evidence: str | None = None
    library: str | None = None
    """The package in which the cause lies, if that is not the framework."""
    workaround: str | None = None
    script: str | None = None
    """The script's text."""
    script_path: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Entry:
    scope: Scope
    kind: str | None
    """None in an entry for features that accepts any failure of their controls."""
    reason: str
    cause: str | None = None
    """The name of a cause in the same file. `intended` and `link` are the cause's, unless the entry has its own."""
    intended: bool | None = None
    link: str | None = None
    observed: Mapping[str, Any] = field(default_factory=dict)
    warning: str | None = None
    exception: str | None = None
    message: str | None = None
    after: str | None = None
    signal: str | None = None
    missing: str | None = None
    disclaimed: bool = False
    """Whether the vendor says that the features are not supported. They may then raise, and they may work."""
    triggers: tuple[str, ...] = ()
    """Each names traits. A hunt leaves out the programs in which one hook has all of them."""
    signs: tuple[str, ...] = ()
    """Each names traits. A hunt's finding is this difference if, once it is shrunk, one hook still has all of them."""


@dataclass(frozen=True, kw_only=True)
class ExpectationFile:
    path: Path
    framework: str
    causes: Mapping[str, Cause] = field(default_factory=dict)
    entries: tuple[Entry, ...] = ()
    cancels: tuple[Scope, ...] = ()

    @property
    def scopes(self) -> list[Scope]:
        return [*(entry.scope for entry in self.entries), *self.cancels]

    @functools.cached_property
    def entries_by_name(self) -> Mapping[str, list[Entry]]:
        """The entries that name each case or feature."""
        by_name: dict[str, list[Entry]] = {}
        for entry in self.entries:
            for name in {*entry.scope.cases, *entry.scope.features}:
                by_name.setdefault(name, []).append(entry)
        return by_name
