"""Files that list requirements."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from hookmatrix.errors import UsageError
from hookmatrix.system import redaction
from hookmatrix.system.text import decode_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

INCLUDE = re.compile(r"(?:-r|--requirement)[\s=]*(.+)")


def name_in(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def read_requirements(path: Path, included_by: Sequence[Path] = ()) -> tuple[str, ...]:
    """The requirements in a file like requirements.txt, and in the files that it includes with -r."""
    text = decode_text(path.read_bytes()).text
    redaction.remember(text)
    requirements: list[str] = []
    for number, whole_line in enumerate(text.splitlines(), 1):
        line = re.sub(r"(^|\s)#.*", "", whole_line).strip()
        if include := INCLUDE.fullmatch(line):
            other = path.parent / include[1]
            if not other.is_file():
                raise UsageError(f"{path}:{number}: there is no {other}; give its path relative to this file")
            if other.resolve() not in included_by:
                requirements += read_requirements(other, [*included_by, path.resolve()])
        elif line.startswith(("-", ".", "/")):
            raise UsageError(f"{path}:{number}: only named requirements and -r are read; pass others with --install")
        elif line:
            requirements.append(line)
    return tuple(requirements)


def read_groups(path: Path, names: Sequence[str]) -> tuple[str, ...]:
    """The requirements in these dependency groups of a pyproject.toml."""
    groups = read_pyproject(path).get("dependency-groups", {})
    try:
        requirements = resolve_dependency_groups(groups, *names)
    except Exception as error:  # a group of errors, for which Python 3.10 has no public type
        cause = getattr(error, "exceptions", [error])[0]
        raise UsageError(f"{path}: {cause}; check its [dependency-groups]") from None
    redaction.remember("\n".join(requirements))
    return requirements


def read_pyproject(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{path}: not valid TOML: {error}; correct the syntax") from None
