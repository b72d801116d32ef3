"""The cells that a run should produce, as `hookmatrix list --json` or `--github` prints them."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from hookmatrix.errors import UsageError
from hookmatrix.matrix.selection import Chosen, strongest
from hookmatrix.results.codec import adapter
from hookmatrix.results.request import Request
from hookmatrix.settings import SWITCHES

_DEFAULT_TERMS = {"seed": "0"} | dict.fromkeys(("installs", "pytest_arguments", "selected_cases", *SWITCHES), "none")
"""What a plan asks for if it does not say."""


@dataclass(frozen=True, kw_only=True)
class _Entry:
    id: str
    framework: str = ""
    device: str = ""
    version: str | None = None
    python: str | None = None
    experimental: bool = False
    chosen: Chosen = Chosen.DEFAULT
    terms: dict[str, str] = field(default_factory=dict)
    suite_was_given: bool = False


def read_plan(path: Path) -> list[Request]:
    advice = "write it with `hookmatrix list --json` or `hookmatrix list --github`"
    try:
        data = json.loads(path.read_bytes())
        if isinstance(data, dict):
            data = data.get("include")
        entries: list[_Entry] = adapter(list[_Entry]).validate_python(data)
    except OSError as error:
        raise UsageError(f"cannot read the plan {path}: {error.strerror}; {advice}") from None
    except (ValidationError, ValueError, RecursionError):
        raise UsageError(f"{path} is not a plan; {advice}") from None
    if not entries:
        raise UsageError(f"the plan {path} holds no cell; {advice}")
    # Each shard of a cell has an entry of its own.
    return list({entry.id: _request(entry) for entry in entries}.values())


def _request(entry: _Entry) -> Request:
    versions = {"version": entry.version, "python": entry.python}
    return Request(
        id=entry.id,
        framework=entry.framework,
        device=entry.device,
        experimental=entry.experimental,
        # A planned cell has to run, as one does that was chosen by its device.
        chosen=strongest(entry.chosen, Chosen.DEVICE),
        terms=_DEFAULT_TERMS | entry.terms | {name: value for name, value in versions.items() if value},
        suite_was_given=entry.suite_was_given,
    )
