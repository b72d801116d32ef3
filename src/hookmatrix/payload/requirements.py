"""Files that list requirements."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from hookmatrix.errors import UsageError
from hookmatrix.system import redaction
from hookmatrix.system.text import decode_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def name_in(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def read_requirements(path: Path) -> tuple[str, ...]:
    text = decode_text(path.read_bytes()).text
    redaction.remember(text)
    lines = [re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()]
    for number, line in enumerate(lines, 1):
        if line.startswith(("-", ".", "/")):
            raise UsageError(f"{path}:{number}: only named requirements are read; pass others with --install")
    return tuple(filter(None, lines))


def read_pyproject(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{path}: not valid TOML: {error}; correct the syntax") from None
