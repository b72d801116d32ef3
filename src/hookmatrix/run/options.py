"""What the user asked of a whole run."""

from __future__ import annotations

from dataclasses import dataclass, field

from hookmatrix.run.identity import RunId
from hookmatrix.settings import Settings


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    settings: Settings
    id: RunId = field(default_factory=RunId.new)
    pytest_args: tuple[str, ...] = ()
    only: tuple[str, ...] | None = None
    """The labels of the cases to run."""
