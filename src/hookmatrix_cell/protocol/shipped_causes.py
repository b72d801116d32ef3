"""The hook suite's expectations, for code that names a known cause in a user's own program."""

from __future__ import annotations

import functools
import sys
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_PACKAGE = Path(__file__).resolve().parents[1]
# In a cell, in a wheel and in a checkout.
_FOLDERS = (
    _PACKAGE / "expectations",
    _PACKAGE.parent / "hookmatrix/bundled/tests/hooks/expectations",
    _PACKAGE.parent.parent / "tests/hooks/expectations",
)


def causes(framework: str) -> dict[str, dict[str, Any]]:
    """Each cause's table by its name. A framework that is not built in has none."""
    return {table["name"]: table for table in _read(framework).get("cause", [])}


def entries(framework: str) -> list[dict[str, Any]]:
    return list(_read(framework).get("entry", []))


@functools.cache
def _read(framework: str) -> dict[str, Any]:
    """As plain TOML, because a cell has the file without the scripts that it names."""
    for folder in _FOLDERS:
        path = folder / f"{framework}.toml"
        if path.exists():
            return tomllib.loads(path.read_text(encoding="utf-8"))
    return {}
