"""Turning a run's unexpected departures into an expectations file, for review."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tomli_w
from packaging.utils import canonicalize_name

from hookmatrix.results.model import Status
from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.protocol.expectations import CONTROL, DISCLAIMED, FROM_USER_FILE, WITHOUT_HOOKS, release_of
from hookmatrix_cell.protocol.job import label
from hookmatrix_cell.protocol.outcomes import Kind, Outcome

Cell = Mapping[str, Any]
Case = Mapping[str, Any]

_CAUSE_KEYS = ("summary", "intended", "link", "review", "evidence", "library", "workaround")
_HEADER = """\
# Proposed from a run. Each entry makes a departure count as expected, so review it first:
# delete those that are faults to mend, and give the rest a true reason.
"""


def propose(framework: str, cells: Sequence[Cell]) -> str | None:
    """An expectations file under which these cells' departures are expected, or None if there is nothing new.

    What an earlier file of the user decided is repeated, so the new file can be laid over that one or take its place.
    """
    cells = [cell for cell in cells if cell["framework"] == framework and cell.get("cases")]
    if not any(_is_new(case) for cell in cells for case in cell["cases"]):
        return None
    modes_of: dict[str, list[str]] = {}
    claimed: set[str] = set()
    for cell in cells:
        where = {"devices": [cell["device"]], "versions": _versions(cell, cells) or None}
        for case in cell["cases"]:
            key, subject, mode = _subject(case)
            for name, fields in _tables(case):
                # Cells that nothing tells apart may disagree, and two entries must never cover one case.
                claim = json.dumps([name, key, subject, mode, where, _gap(case)])
                if claim not in claimed:
                    claimed.add(claim)
                    modes_of.setdefault(json.dumps([name, key, subject, where | fields]), []).append(mode)

    subjects_of: dict[str, list[str]] = {}
    for group, modes in modes_of.items():
        name, key, subject, fields = json.loads(group)
        subjects_of.setdefault(json.dumps([name, key, {"modes": sorted(modes)} | fields]), []).append(subject)
    document: dict[str, Any] = {"schema": 1, "framework": framework}
    if causes := _repeated_causes(cells):
        document["cause"] = causes
    for group, subjects in sorted(subjects_of.items(), key=lambda item: sorted(item[1])):
        name, key, fields = json.loads(group)
        table = {key: sorted(subjects)} | {field: value for field, value in fields.items() if value is not None}
        document.setdefault(name, []).append(table)
    return _HEADER + tomli_w.dumps(document, indent=2)


def passed_over(cells: Sequence[Cell]) -> dict[str, list[str]]:
    """The cells and cases that a proposal leaves red, by the reason."""
    names_by_reason: dict[str, list[str]] = {}
    first_seen: dict[str, tuple[Cell, Case]] = {}
    for cell in cells:
        if cell.get("status") in {Status.ERROR, Status.MISSING}:
            names_by_reason.setdefault("the cell did not run to its end", []).append(cell["id"])
        peers = [other for other in cells if other["framework"] == cell["framework"] and other.get("cases")]
        versions = _versions(cell, peers)
        for case in cell.get("cases", ()):
            if not Outcome(case["outcome"]).unexpected:
                continue
            if _is_new(case):
                claim = json.dumps([cell["framework"], cell["device"], versions, _subject(case), _gap(case)])
                first_cell, first_case = first_seen.setdefault(claim, (cell, case))
                if _departure(first_case) == _departure(case):
                    continue
                reason = f"it departs otherwise in {first_cell['id']}, which has the same device and versions"
            else:
                reason = _why_no_entry(case)
            names_by_reason.setdefault(reason, []).append(f"{cell['id']}: {label(case['id'], case.get('mode'))}")
    return names_by_reason


def _why_no_entry(case: Case) -> str:
    if not case.get("mode"):
        return "only a hook case can have an entry"
    if case.get("repeated") is False:
        return "the outcome did not repeat in a second run"
    if case["outcome"] == Outcome.TIMEOUT:
        return "no entry can excuse a timeout"
    if case["outcome"] == Outcome.ERROR:
        return "no entry can excuse an error in the case, its set-up or the adapter"
    return "the run shows no departure that an entry can record"


def _repeated_causes(cells: Sequence[Cell]) -> list[dict[str, Any]]:
    """A file must describe each cause that its entries name."""
    tables = {}
    for cell in cells:
        for case in cell["cases"]:
            if case.get("cause") and _is_from_user_file(case):
                record = cell["causes"][case["cause"]]
                given = {key: record[key] for key in _CAUSE_KEYS if record.get(key) is not None}
                tables[case["cause"]] = {"name": case["cause"]} | given
    return list(tables.values())


def _is_from_user_file(case: Case) -> bool:
    return bool((case.get("observation") or {}).get(FROM_USER_FILE))


def _control(case: Case) -> Mapping[str, str] | None:
    return (case.get("observation") or {}).get(CONTROL)


def _subject(case: Case) -> tuple[str, str, str]:
    """What an entry must name: the key, the name and the mode. A failed control is the feature's, not the case's."""
    if control := _control(case):
        return "features", control["feature"], control["mode"]
    return "cases", case["id"], case["mode"]


def _departure(case: Case) -> dict[str, Any]:
    observation = case.get("observation") or {}
    if not case.get("mode") or "kind" not in observation:
        return {}
    left_out = {FROM_USER_FILE, CONTROL}
    if case.get("failed_control") == WITHOUT_HOOKS and observation["kind"] in {Kind.RAISES, Kind.CRASHES}:
        left_out |= {"after", "observed"}  # each case meets the gap at a place of its own
    return {key: value for key, value in observation.items() if key not in left_out}


def _gap(case: Case) -> dict[str, Any] | None:
    """Unlike any other feature, `without_hooks` has an entry for each way in which it fails."""
    if case.get("failed_control") == WITHOUT_HOOKS:
        return _departure(case)
    return None


def _is_new(case: Case) -> bool:
    if case.get("repeated") is False:
        return False
    if case["outcome"] in {Outcome.FAIL, Outcome.CRASH} or (case["outcome"] == Outcome.ERROR and _control(case)):
        return bool(_departure(case))
    return bool(case["outcome"] == Outcome.FIXED)


def _tables(case: Case) -> Iterator[tuple[str, dict[str, Any]]]:
    """A new entry needs no cancellation beside it: it replaces whatever earlier files say."""
    if case.get("repeated") is False:
        return
    outcome = Outcome(case["outcome"])
    from_user_file = _is_from_user_file(case)
    if outcome is Outcome.FIXED and _control(case):
        yield "cancel", {"reason": "The feature works here."}
    elif outcome is Outcome.FIXED or (outcome is Outcome.PASS and from_user_file):
        yield "cancel", {"reason": "The case passes here."}
    elif _is_new(case) and _control(case):
        yield "entry", _departure(case) | {"reason": "Fails without any hook. Seen in a run and not yet reviewed."}
    elif _is_new(case):
        yield "entry", _departure(case) | {"reason": "Seen in a run and not yet reviewed."}
    elif outcome is Outcome.UNSUPPORTED and from_user_file and case["observation"].get(DISCLAIMED):
        yield "entry", {DISCLAIMED: True} | {key: case.get(key) for key in ("cause", "reason", "intended", "link")}
    elif outcome in {Outcome.DIFFERS, Outcome.UNSUPPORTED} and from_user_file:
        yield "entry", _departure(case) | {key: case.get(key) for key in ("cause", "reason", "intended", "link")}


def _installed(cell: Cell) -> dict[str, str]:
    """The releases of everything that an entry's `versions` can name."""
    versions: dict[str, str | None] = {canonicalize_name(k): v for k, v in (cell.get("packages") or {}).items()}
    versions |= {"python": cell.get("python"), cell["framework"]: cell.get("framework_version")}
    return {name: release for name, version in versions.items() if version and (release := release_of(version))}


def _versions(cell: Cell, cells: Sequence[Cell]) -> dict[str, str]:
    """Pin the framework and its device plug-ins, and whatever else tells this cell from another like it."""
    installed = _installed(cell)
    names = [cell["framework"]]
    if cell["framework"] in FRAMEWORKS:
        names += FRAMEWORKS[cell["framework"]].plugins
    alike = [
        other
        for other in (_installed(other) for other in cells if other["device"] == cell["device"])
        if all(other.get(name) == installed.get(name) for name in names)
    ]
    names += sorted(name for name in installed if any(other.get(name) != installed[name] for other in alike))
    return {name: f"=={installed[name]}" for name in names if name in installed}
