"""Reading and validating an expectations file."""

from __future__ import annotations

import difflib
import os
import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from hookmatrix_cell.protocol.expectations import (
    WITHOUT_HOOKS,
    Cause,
    Entry,
    ExpectationError,
    ExpectationFile,
    Review,
    Scope,
)
from hookmatrix_cell.protocol.spec import Spec
from hookmatrix_cell.protocol.stack import DEVICES
from hookmatrix_cell.protocol.traits import TRAITS

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_FILE_KEYS = {"schema": int, "framework": str, "cause": list, "entry": list, "cancel": list}
_CAUSE_KEYS = {
    "name": str,
    "summary": str,
    "intended": bool,
    "link": str,
    "review": str,
    "evidence": str,
    "library": str,
    "workaround": str,
    "script": str,
}
_SCOPE_KEYS = {"cases": list, "features": list, "modes": list, "devices": list, "versions": dict}
_COMMON_KEYS = {
    "kind": str,
    "reason": str,
    "cause": str,
    "intended": bool,
    "link": str,
    "observed": dict,
    "triggers": list,
    "signs": list,
    "disclaimed": bool,
}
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


def read(
    path: str | os.PathLike[str],
    frameworks: Mapping[str, Spec],
    parse_range: Callable[[str], object],
    shown_as: str | None = None,
    custom_names: Collection[str] = (),
) -> ExpectationFile:
    """Read a file and check all that can be checked without the suite.

    `parse_range` raises ValueError for a bad version range, which the standard library cannot tell.
    `shown_as` is the file's name in messages, if `path` is only a copy.
    `custom_names` are the frameworks, devices and modes that exist beside the built-in ones.
    """
    path = Path(path)
    name = shown_as or str(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
        data = tomllib.loads(text)
    except OSError as error:
        raise ExpectationError(f"{name}: cannot be read ({error.strerror}); check the path") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ExpectationError(f"{name}: not valid TOML: {error}; correct the syntax") from error

    _check_table(name, data, _FILE_KEYS, needed=("schema", "framework"))
    if data["schema"] != 1:
        raise ExpectationError(f"{name}: schema {data['schema']} is not known to this hookmatrix; write schema = 1")
    framework = data["framework"]
    _check_choice(name, "framework", framework, [*frameworks, *custom_names])

    causes: dict[str, Cause] = {}
    for where, table in _located(name, text, data, "cause"):
        cause = _cause(where, table, path.parent)
        if cause.name in causes:
            raise ExpectationError(f'{where}: there is already a cause "{cause.name}"; rename one, or join them')
        causes[cause.name] = cause
    entries = tuple(_entry(where, table, causes) for where, table in _located(name, text, data, "entry"))
    cancels = tuple(_cancel(where, table) for where, table in _located(name, text, data, "cancel"))
    file = ExpectationFile(path=path, framework=framework, causes=causes, entries=entries, cancels=cancels)
    for scope in file.scopes:
        _check_modes_and_devices(scope, frameworks.get(framework), custom_names)
        _check_ranges(scope, parse_range)
    return file


def _located(name: str, text: str, data: Mapping[str, Any], key: str) -> list[tuple[str, Any]]:
    """The tables under a key, each with its place in the file."""
    tables = data.get(key, [])
    # tomllib gives no positions, so the headers are looked up in the text.
    header = re.compile(rf"\s*\[\[\s*{key}\s*\]\]")
    lines = [number for number, line in enumerate(text.split("\n"), 1) if header.match(line)]
    if len(lines) != len(tables):  # inline tables have no header
        return [(f"{name}: {key} {number}", table) for number, table in enumerate(tables, 1)]
    return [(f"{name}:{line}", table) for line, table in zip(lines, tables, strict=True)]


def _cause(where: str, table: Any, folder: Path) -> Cause:
    _check_table(where, table, _CAUSE_KEYS, needed=("name", "summary"))
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", table["name"]):
        raise ExpectationError(f'{where}: "{table["name"]}" cannot name a cause; write one such as "late-hook-ignored"')
    for key in ("summary", "workaround"):
        if key in table and (not table[key].strip() or "\n" in table[key]):
            raise ExpectationError(f'{where}: "{key}" must be one line; write one plain sentence')
    _check_review(where, table)
    if "script" not in table:
        return Cause(**table)

    script = table["script"]
    if Path(script).is_absolute() or not script.endswith(".py") or "\0" in script:
        raise ExpectationError(f'{where}: "script" must be the path of a .py file, relative to this file; correct it')
    path = Path(os.path.normpath(folder.absolute() / script))
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        problem = f"the script {script} cannot be read ({error.strerror})"
        raise ExpectationError(f"{where}: {problem}; give its path relative to this file") from error
    except UnicodeDecodeError as error:
        raise ExpectationError(f"{where}: the script {script} is not UTF-8 text; save it as UTF-8") from error
    return Cause(**table | {"script": text, "script_path": path})


def _check_review(where: str, table: Mapping[str, Any]) -> None:
    if "evidence" in table and "review" not in table:
        raise ExpectationError(f'{where}: "evidence" needs "review"; add one of {", ".join(get_args(Review))}')
    review = table.get("review", "not-reviewed")
    _check_choice(where, "review", review, get_args(Review))
    if review != "not-reviewed" and not table.get("evidence", "").strip():
        raise ExpectationError(
            f'{where}: review "{review}" needs "evidence"; say what shows it, or write "not-reviewed"'
        )


def _entry(where: str, table: Any, causes: Mapping[str, Cause]) -> Entry:
    _check_table(where, table, _SCOPE_KEYS | _COMMON_KEYS | _KIND_KEYS, needed=("reason",))
    scope = _scope(where, table)
    if table.get("disclaimed"):
        _check_disclaimer(where, table, scope)
    if scope.cases or WITHOUT_HOOKS in scope.features or table.keys() & {"kind", "observed", *_KIND_KEYS}:
        _check_departure(where, table)
    if not table["reason"].strip() or "\n" in table["reason"]:
        raise ExpectationError(f'{where}: "reason" must be one line; say why the framework behaves so')
    fields = {key: value for key, value in table.items() if key not in {*_SCOPE_KEYS, "kind"}}
    fields["triggers"] = _trait_lists(where, "trigger", table.get("triggers", ()))
    fields["signs"] = _trait_lists(where, "sign", table.get("signs", ()))
    if fields["signs"] and table.get("kind") in (None, "unsupported"):
        raise ExpectationError(f'{where}: "signs" needs a "kind" that a hunt can see, such as "silent"; remove them')
    if "cause" in table:
        cause = _named_cause(where, table["cause"], causes)
        fields.setdefault("intended", cause.intended)
        fields.setdefault("link", cause.link)
    return Entry(scope=scope, kind=table.get("kind"), **fields)


def _named_cause(where: str, name: str, causes: Mapping[str, Cause]) -> Cause:
    if name not in causes:
        nearest = difflib.get_close_matches(name, causes, n=1)
        advice = f'did you mean "{nearest[0]}"?' if nearest else "describe it in a [[cause]] table"
        raise ExpectationError(f'{where}: this file has no cause "{name}"; {advice}')
    return causes[name]


def _check_disclaimer(where: str, table: Mapping[str, Any], scope: Scope) -> None:
    if scope.cases or WITHOUT_HOOKS in scope.features:
        raise ExpectationError(f'{where}: "disclaimed" is for features that have a control; name those in "features"')
    if not table.get("link", "").strip():
        raise ExpectationError(f'{where}: "disclaimed" needs "link"; give the page on which the vendor says so')
    if "kind" in table:
        raise ExpectationError(f'{where}: "disclaimed" accepts any exception, and nothing else; remove it or "kind"')


def _check_departure(where: str, table: Mapping[str, Any]) -> None:
    if "kind" not in table:
        raise ExpectationError(f'{where}: "kind" is missing; add it')
    kind = table["kind"]
    _check_choice(where, "kind", kind, _NEEDED)
    for key in _NEEDED[kind]:
        if not table.get(key):
            raise ExpectationError(f'{where}: kind "{kind}" needs "{key}"; `hookmatrix propose` writes it from a run')
    if WITHOUT_HOOKS in table.get("features", ()) and "after" in table:
        raise ExpectationError(f'{where}: "{WITHOUT_HOOKS}" holds at any place in any case; remove "after"')
    for key in _KIND_KEYS.keys() & table.keys():
        if key not in _NEEDED[kind] and not (key == "after" and kind in {"raises", "crashes"}):
            raise ExpectationError(f'{where}: "{key}" means nothing for kind "{kind}"; remove it or change the kind')
        if key in {"message", "warning"}:
            _check_pattern(where, key, table[key])


def _trait_lists(where: str, what: str, texts: Sequence[Any]) -> tuple[str, ...]:
    for text in texts:
        if not isinstance(text, str) or not text.split():
            raise ExpectationError(f'{where}: a {what} must name traits; write one such as "tensor on_view"')
        for trait in text.split():
            _check_choice(where, "trait", trait, TRAITS)
    return tuple(texts)


def _cancel(where: str, table: Any) -> Scope:
    _check_table(where, table, _SCOPE_KEYS | {"reason": str}, needed=())
    return _scope(where, table)


def _scope(where: str, table: Mapping[str, Any]) -> Scope:
    if "cases" in table and "features" in table:
        raise ExpectationError(f'{where}: "cases" and "features" cannot stand together; give each its own table')
    if "cases" not in table and "features" not in table:
        raise ExpectationError(f'{where}: "cases" is missing; add it, or "features"')
    for key in ("cases", "features", "modes", "devices"):
        if key in table and not (table[key] and all(isinstance(name, str) for name in table[key])):
            raise ExpectationError(f'{where}: "{key}" must list at least one name; write {key} = ["name"]')
    return Scope(
        origin=where,
        cases=tuple(table.get("cases", ())),
        features=tuple(table.get("features", ())),
        modes=tuple(table.get("modes", ())),
        devices=tuple(table.get("devices", ())),
        versions=table.get("versions", {}),
    )


def _check_modes_and_devices(scope: Scope, spec: Spec | None, custom_names: Collection[str]) -> None:
    # The modes of a user's framework are known only in its cell, which checks them against the suite.
    if spec:
        for mode in scope.modes:
            _check_choice(scope.origin, f"{spec.name} mode", mode, [*spec.mode_names, *custom_names])
    for device in scope.devices:
        _check_choice(scope.origin, "device", device, [*DEVICES, *custom_names])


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
        raise ExpectationError(f"{where}: must be a table; start it with [[cause]], [[entry]] or [[cancel]]")
    for key, value in table.items():
        _check_choice(where, "key", key, types)
        if type(value) is not types[key]:
            advice = (
                f"start each one with [[{key}]]" if types is _FILE_KEYS and types[key] is list else "correct its value"
            )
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
