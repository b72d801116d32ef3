"""What each project asks of a bug report."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


@dataclass(frozen=True, kw_only=True)
class Form:
    fields: dict[str, list[str]]
    """The parts of the report under each heading."""
    compiled_fields: dict[str, list[str]] | None = None
    """Those of a second form, for compiled modes."""
    title: str = "{}"
    issues: str | None = None
    tool: str | None = None
    """The module that prints the environment."""
    devices: dict[str, str] = field(default_factory=dict)
    """The form's words for our devices."""


def form_of(project: str) -> Form:
    forms = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return Form(**forms.get(project, forms["other"]))
