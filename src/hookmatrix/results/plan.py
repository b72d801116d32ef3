"""The cells that a run should produce, as `hookmatrix list --json` or `--github` prints them."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from hookmatrix.errors import UsageError
from hookmatrix.matrix.selection import Chosen
from hookmatrix.results.codec import adapter


@dataclass(frozen=True, kw_only=True)
class Planned:
    id: str
    framework: str = ""
    device: str = ""
    experimental: bool = False
    chosen: Chosen = Chosen.DEFAULT


def read_plan(path: Path) -> list[Planned]:
    advice = "write it with `hookmatrix list --json` or `hookmatrix list --github`"
    try:
        data = json.loads(path.read_bytes())
        plan: list[Planned] = adapter(list[Planned]).validate_python(
            data.get("include") if isinstance(data, dict) else data
        )
    except OSError as error:
        raise UsageError(f"cannot read the plan {path}: {error.strerror}; {advice}") from None
    except (ValidationError, ValueError, RecursionError):
        raise UsageError(f"{path} is not a plan; {advice}") from None
    if not plan:
        raise UsageError(f"the plan {path} holds no cell; {advice}")
    return list({planned.id: planned for planned in plan}.values())
