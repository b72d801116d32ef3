"""What the user asked of a whole run."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from hookmatrix.payload.installs import Install
from hookmatrix.results.model import CellResult
from hookmatrix.run.identity import RunId
from hookmatrix.settings import Settings
from hookmatrix_cell.protocol.hunt import Finding


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    settings: Settings
    id: RunId = field(default_factory=RunId.new)
    pytest_args: tuple[str, ...] = ()
    only: tuple[str, ...] | None = None
    """The labels of the cases to run."""
    recorded: CellResult | None = None
    """The result that the run repeats."""
    hunt_minutes: float | None = None
    """How long to hunt in each cell, in place of running its suite."""
    replays: tuple[Finding, ...] = ()
    """In a hunt, findings to run again in place of a search."""
    install_of: Callable[[str, Path | None], Install] = field(default_factory=lambda: functools.cache(Install.parse))
    """Reads each spec once, for all the cells of the run."""
