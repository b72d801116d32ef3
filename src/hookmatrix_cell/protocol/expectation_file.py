"""Reading and validating an expectations file."""

from __future__ import annotations

import difflib
import os
import re
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from hookmatrix_cell.protocol.expectations import Entry, ExpectationError, ExpectationFile, Scope
from hookmatrix_cell.protocol.frameworks import DEVICES, FRAMEWORKS
from hookmatrix_cell.protocol.traits import TRAITS

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_FILE_KEYS = {"schema": int, "framework": str, "entry": list, "cancel": list}
_SCOPE_KEYS = {"cases": list, "features": list, "modes": list, "devices": list, "versions": dict}
_COMMON_KEYS = {"kind": str, "reason": str, "intended": bool, "link": str, "observed": dict, "triggers": list}
_KIND_KEYS = dict.fromkeys(("warning", "exception", "message", "after", "signal", "missing"), str)
_NEEDED = {
    "silent": ("observed",),
    "warns": ("observed", "warning"),
    "raises": ("exception", "message"),
    "crashes": ("signal",),
    "unsupported": ("missing",),
}
_TYPE_NAMES = {int: "a number", str: "a string", list: "a list", dict: "a table", bool: "true or false"}
_UNRELATED_TEXTS = ("Lorem ipsum, 42 (dolor).", "Quux: 7 zyx")


def read(path: str | os.PathLike[str], parse_range: Callable[[str], object]) -> ExpectationFile:
    """Read a file and check all that can be checked without the suite.

    `parse_range` raises ValueError for a bad version range, which the standard library cannot tell.
    """
    path = Path(path)
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ExpectationError(f"{path}: cannot be read ({error.strerror}); check the path") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ExpectationError(f"{path}: not valid TOML: {error}; correct the syntax") from error

    _check_table(str(path), data, _FILE_KEYS, needed=("schema", "framework"))
    if data["schema"] != 1:
        raise ExpectationError(f"{path}: schema {data['schema']} is not known to this hookmatrix; write schema = 1")
    framework = data["framework"]
    _check_choice(str(path), "framework", framework, FRAMEWORKS)
    entries = [_entry(f"{path}: entry {n}", table, framework) for n, table in enumerate(data.get("entry", ()), 1)]
    cancels = [_cancel(f"{path}: cancel {n}", table, framework) for n, table in enumerate(data.get("cancel", ()), 1)]
    file = ExpectationFile(path=path, framework=framework, entries=tuple(entries), cancels=tuple(cancels))
    for scope in file.scopes:
        _check_ranges(scope, parse_range)
    return file


def _entry(where: str, table: Any, framework: str) -> Entry:
    _check_table(where, table, _SCOPE_KEYS | _COMMON_KEYS | _KIND_KEYS, needed=("reason",))
    scope = _scope(where, table, framework)
    if scope.cases or table.keys() & {"kind", "observed", *_KIND_KEYS}:
        _check_departure(where, table)
    if not table["reason"].strip() or "\n" in table["reason"]:
        raise ExpectationError(f'{where}: "reason" must be one line; say why the framework behaves so')
    fields = {key: value for key, value in table.items() if key not in {*_SCOPE_KEYS, "kind"}}
    fields["triggers"] = _triggers(where, table)
    return Entry(scope=scope, kind=table.get("kind"), **fields)


def _check_departure(where: str, table: Mapping[str, Any]) -> None:
    if "kind" not in table:
        raise ExpectationError(f'{where}: "kind" is missing; add it')
    kind = table["kind"]
    _check_choice(where, "kind", kind, _NEEDED)
    for key in _NEEDED[kind]:
        if not table.get(key):
            raise ExpectationError(f'{where}: kind "{kind}" needs "{key}"; `hookmatrix propose` writes it from a run')
    for key in _KIND_KEYS.keys() & table.keys():
        if key not in _NEEDED[kind] and not (key == "after" and kind in {"raises", "crashes"}):
            raise ExpectationError(f'{where}: "{key}" means nothing for kind "{kind}"; remove it or change the kind')
        if key in {"message", "warning"}:
            _check_pattern(where, key, table[key])


def _triggers(where: str, table: Mapping[str, Any]) -> tuple[str, ...]:
    triggers = table.get("triggers", ())
    for trigger in triggers:
        if not isinstance(trigger, str) or not trigger.split():
            raise ExpectationError(f'{where}: a trigger must name traits; write one such as "tensor on_view"')
        for trait in trigger.split():
            _check_choice(where, "trait", trait, TRAITS)
    return tuple(triggers)


def _cancel(where: str, table: Any, framework: str) -> Scope:
    _check_table(where, table, _SCOPE_KEYS | {"reason": str}, needed=())
    return _scope(where, table, framework)


def _scope(where: str, table: Mapping[str, Any], framework: str) -> Scope:
    if "cases" in table and "features" in table:
        raise ExpectationError(f'{where}: "cases" and "features" cannot stand together; give each its own table')
    if "cases" not in table and "features" not in table:
        raise ExpectationError(f'{where}: "cases" is missing; add it, or "features"')
    for key in ("cases", "features", "modes", "devices"):
        if key in table and not (table[key] and all(isinstance(name, str) for name in table[key])):
            raise ExpectationError(f'{where}: "{key}" must list at least one name; write {key} = ["name"]')
    names = table.get("cases") or table["features"]
    where = f"{where} ({names[0]})"
    for mode in table.get("modes", ()):
        _check_choice(where, f"{framework} mode", mode, FRAMEWORKS[framework].modes)
    for device in table.get("devices", ()):
        _check_choice(where, "device", device, DEVICES)
    return Scope(
        origin=where,
        cases=tuple(table.get("cases", ())),
        features=tuple(table.get("features", ())),
        modes=tuple(table.get("modes", ())),
        devices=tuple(table.get("devices", ())),
        versions=table.get("versions", {}),
    )


def _check_ranges(scope: Scope, parse_range: Callable[[str], object]) -> None:
    for name, text in scope.versions.items():
        problem = f'{scope.origin}: {text!r} is not a version range for {name}; write one such as ">=2.9,<2.10"'
        if not isinstance(text, str):
            raise ExpectationError(problem)
        try:
            parse_range(text)
        except ValueError as error:
            raise ExpectationError(problem) from error


def _check_table(where: str, table: Any, types: Mapping[str, type], needed: tuple[str, ...]) -> None:
    if not isinstance(table, dict):
        raise ExpectationError(f"{where}: must be a table; start it with [[entry]] or [[cancel]]")
    for key, value in table.items():
        _check_choice(where, "key", key, types)
        if type(value) is not types[key]:
            advice = f"start each one with [[{key}]]" if key in {"entry", "cancel"} else "correct its value"
            raise ExpectationError(f'{where}: "{key}" must be {_TYPE_NAMES[types[key]]}, not {value!r}; {advice}')
    for key in needed:
        if key not in table:
            raise ExpectationError(f'{where}: "{key}" is missing; add it')


def _check_choice(where: str, what: str, name: str, choices: Collection[str]) -> None:
    if name not in choices:
        nearest = difflib.get_close_matches(name, choices, n=1)
        advice = f'did you mean "{nearest[0]}"?' if nearest else f"choose among {', '.join(choices)}"
        raise ExpectationError(f'{where}: unknown {what} "{name}"; {advice}')


def _check_pattern(where: str, key: str, pattern: str) -> None:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ExpectationError(f'{where}: "{key}" is not a regular expression ({error}); escape it with \\') from error
    if all(compiled.search(text) for text in _UNRELATED_TEXTS):
        raise ExpectationError(f'{where}: "{key}" = {pattern!r} accepts any text; quote words of the real {key}')
