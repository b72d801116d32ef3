"""Writing entries as TOML. The standard library can only read it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

_LINE_LENGTH = 120


def table(name: str, fields: Mapping[str, Any]) -> str:
    """One `[[name]]` table. Fields that are None are left out."""
    lines = [f"[[{name}]]"]
    for key, value in fields.items():
        if key == "observed" and value:
            lines += [_assignment(f"observed.{_key(label)}", seen) for label, seen in value.items()]
        elif value is not None:
            lines.append(_assignment(key, value))
    return "\n".join(lines) + "\n"


def _assignment(key: str, value: Any) -> str:
    line = f"{key} = {_value(value)}"
    if len(line) <= _LINE_LENGTH or not isinstance(value, list):
        return line
    return "\n".join([f"{key} = [", *(f"  {_value(item)}," for item in value), "]"])


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(_value(item) for item in value) + "]"
    if isinstance(value, str) and "\\" in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
