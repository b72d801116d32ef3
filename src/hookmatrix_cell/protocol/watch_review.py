"""From the logs of watched processes to findings and notes, and their words."""

from __future__ import annotations

import dataclasses
import difflib
import fnmatch
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hookmatrix_cell.protocol import shipped_causes, watch_source
from hookmatrix_cell.protocol.watch_log import Limit, Place, Record, Row, Seen, Sighting

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

HOW_TO_ACCEPT = "If that is on purpose, put the comment `# hookmatrix: accept` on one of these lines."
_RULE_KEYS = {"file": str, "line": int, "kind": str, "target": str, "reason": str}
_EXAMPLE = 'accept = [{ file = "train.py", kind = "bypassed", reason = "..." }]'


class RuleError(Exception):
    """The table in pyproject.toml is wrong. The message gives the cause and the next step."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    """An entry of `accept` in pyproject.toml."""

    file: str
    line: int | None = None
    kind: str | None = None
    target: str = "*"
    reason: str = ""

    def accepts(self, sighting: Sighting) -> bool:
        if self.kind not in (None, sighting.kind.value) or not fnmatch.fnmatchcase(sighting.target, self.target):
            return False
        pattern = "*/" + self.file.removeprefix("./").lstrip("/")
        return any(fnmatch.fnmatchcase(file, pattern) and self.line in (None, line) for file, line in _lines(sighting))


def read_rules(folder: Path) -> list[Rule]:
    """Those of the nearest pyproject.toml, in the folder or above it, that has a table [tool.hookmatrix.watch]."""
    for path in (parent / "pyproject.toml" for parent in (folder, *folder.parents)):
        if not path.is_file():
            continue
        try:
            table: object = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise RuleError(f"{path}: not valid TOML: {error}; correct the syntax") from error
        for key in ("tool", "hookmatrix", "watch"):
            table = table.get(key) if isinstance(table, dict) else None
        if table is not None:
            return _rules(f"{path}: [tool.hookmatrix.watch]", table)
    return []


def _rules(where: str, table: object) -> list[Rule]:
    if not isinstance(table, dict):
        raise RuleError(f"{where} must be a table; write {_EXAMPLE} in it")
    for key in table:
        _check_choice(where, "key", key, ["accept"])
    entries = table.get("accept", [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise RuleError(f'{where}: "accept" must be a list of tables; write {_EXAMPLE}')
    for number, entry in enumerate(entries, 1):
        entry_name = f"{where}: accept {number}"
        for key, value in entry.items():
            _check_choice(entry_name, "key", key, list(_RULE_KEYS))
            if type(value) is not _RULE_KEYS[key]:
                wanted = "a number" if key == "line" else "a string"
                raise RuleError(f'{entry_name}: "{key}" must be {wanted}, not {value!r}; correct its value')
        if not entry.get("file"):
            raise RuleError(f'{entry_name}: "file" is missing; add the file that registers or bypasses the hook')
        if "kind" in entry:
            _check_choice(entry_name, "kind", entry["kind"], [kind.value for kind in Seen])
    return [Rule(**entry) for entry in entries]


def _check_choice(where: str, what: str, name: str, choices: list[str]) -> None:
    if name not in choices:
        nearest = difflib.get_close_matches(name, choices, n=1)
        advice = f'did you mean "{nearest[0]}"?' if nearest else f"choose among {', '.join(choices)}"
        raise RuleError(f'{where}: unknown {what} "{name}"; {advice}')


@dataclass(kw_only=True)
class Review:
    """What all processes saw, each thing once."""

    rows: list[Row] = field(default_factory=list)
    findings: list[Sighting] = field(default_factory=list)
    notes: list[Sighting] = field(default_factory=list)
    accepted: list[Sighting] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)


def review(records: Iterable[Record], rules: Sequence[Rule]) -> Review:
    records = list(records)
    result = Review(limits=list(dict.fromkeys(record for record in records if isinstance(record, Limit))))
    rows = [record for record in records if isinstance(record, Row)]
    # A hook that came with its module from another process belongs to the line that registered it there.
    originals = {(row.function, row.kind): row for row in reversed(rows) if row.function and not row.is_loaded}

    merged: dict[object, Row] = {}
    for row in rows:
        if row.is_loaded and (original := originals.get((row.function, row.kind))):
            row = dataclasses.replace(row, place=original.place, via=original.via, is_loaded=False)
        if row.key in merged:
            merged[row.key].add(row)
        else:
            merged[row.key] = row
    result.rows = sorted(merged.values(), key=lambda row: (row.place.user_file, row.place.user_line, row.key))

    sightings: dict[object, Sighting] = {}
    for sighting in (record for record in records if isinstance(record, Sighting)):
        if original := originals.get((sighting.loaded_function, sighting.hook)):
            sighting = dataclasses.replace(sighting, place=original.place)
        if sighting.error is None or watch_source.skipped_removal(sighting.at.file, sighting.at.line, sighting.error):
            sightings.setdefault(_identity(sighting), sighting)

    notes: dict[object, Sighting] = {}
    for sighting in sightings.values():
        has_comment = any(watch_source.is_accepted(file, line) for file, line in _lines(sighting))
        if has_comment or any(rule.accepts(sighting) for rule in rules):
            result.accepted.append(sighting)
        elif sighting.kind.is_finding:
            result.findings.append(sighting)
        else:
            # An error passes through many modules, and a recomputation is repeated at many lines.
            notes.setdefault((sighting.kind, sighting.place, sighting.hook), sighting)
    result.notes = list(notes.values())
    return result


def _identity(sighting: Sighting) -> object:
    # One error leaves several functions, of which the innermost comes first.
    if sighting.kind is Seen.LEFT_BEHIND:
        return sighting.kind, sighting.place, sighting.hook
    return sighting.key


def _lines(sighting: Sighting) -> list[tuple[str, int]]:
    places = (sighting.place, sighting.at)
    return [(place.file, place.line) for place in places] + [(place.user_file, place.user_line) for place in places]


def known_cause(sighting: Sighting) -> dict[str, str]:
    """Its table in the framework's expectations, which is empty if none is known."""
    if sighting.cause is None:
        return {}
    return shipped_causes.causes(sighting.framework).get(sighting.cause, {})


def describe(sighting: Sighting) -> list[str]:
    """A headline, and the lines under it."""
    happened = {Seen.BYPASSED: "bypassed", Seen.LEFT_BEHIND: "left behind"}.get(sighting.kind, "seen")
    lines = [
        f"{sighting.kind.value}: {sighting.hook} on {sighting.target}",
        sighting.message,
        f"registered at {in_words(sighting.place)}",
        f"{happened} at {in_words(sighting.at)}",
    ]
    cause = known_cause(sighting)
    for key, title in (("summary", "known cause"), ("workaround", "workaround"), ("link", "see")):
        if key in cause:
            lines.append(f"{title}: {cause[key]}")
    return lines


def in_words(place: Place) -> str:
    line = short_line(place.file, place.line)
    user_line = short_line(place.user_file, place.user_line)
    if line == user_line:
        return line
    return f"{line}, from {user_line}"


def short_line(file: str, line: int | str) -> str:
    """A library's file from its package on, and the user's from the current folder."""
    path = Path(file)
    for folder in path.parents:
        if folder.name in ("site-packages", "dist-packages") or (folder == Path.cwd() and folder.name):
            return f"{path.relative_to(folder)}:{line}"
    return f"{path}:{line}"
