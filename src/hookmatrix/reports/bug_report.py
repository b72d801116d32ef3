"""One case in one cell, as a Markdown report that a framework's maintainers can read without knowing hookmatrix."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlencode

from hookmatrix.reports import wording
from hookmatrix.reports.issue_forms import Form, form_of
from hookmatrix.reports.pytest_script import pytest_script
from hookmatrix.reports.wording import fenced, prose
from hookmatrix.results.categories import Category, category_of
from hookmatrix.results.causes import Cause, CauseIndex, missing_api, recorded_cause
from hookmatrix.results.history import in_version_order, why_left_out
from hookmatrix.results.model import CaseResult, CellResult, Status, with_extras
from hookmatrix_cell.frameworks import full_spec
from hookmatrix_cell.protocol.modes import Family
from hookmatrix_cell.protocol.outcomes import Kind, Outcome

_ABOUT_A_SCRIPT = "It needs only the framework and NumPy. It exits with 1 if the difference shows, and with 0 if not."
_SYMPTOMS = {
    Kind.SILENT: "The result is wrong, with no error and no warning.",
    Kind.WARNS: "The result is wrong, with a warning.",
    Kind.RAISES: "The framework raises an error.",
    Kind.CRASHES: "The process dies.",
}


def form_for(cell: CellResult, case: CaseResult) -> Form:
    cause = recorded_cause(cell, case)
    return form_of(cause.library if cause and cause.library else cell.framework)


def bug_report(cell: CellResult, case: CaseResult, cells: Sequence[CellResult], environment: str | None) -> str:
    """`cells` are all of the run's. `environment` is what the form's tool printed."""
    cause = recorded_cause(cell, case)
    form = form_for(cell, case)
    parts: dict[str, list[str | None]] = {
        "required": [_labelled("Expected", case.summary)],
        "happens": [*_what_happens(cell, case, cause)],
        "script": [*_how_to_see_it(cell, case, cause), *_script_from_elsewhere(cell, case, cells)],
        "logs": [fenced(text.rstrip(), "text") for text in (case.traceback, case.output) if text],
        "modes": [_other_modes(cell, case)],
        "first_bad_release": [_first_bad_release(cell, case, cause, cells)],
        "workaround": [_labelled("Workaround", cause.workaround if cause else None)],
        "threads": [*_threads(form, case, cause)],
        "tool": [environment and fenced(environment.strip(), "text")],
        "versions": [_versions(cell, case, cause)],
        "device": [form.devices.get(cell.device) or _code(cell.device)],
        "platform": [cell.platform and _code(cell.platform)],
        "python": [cell.python and _code(cell.python)],
    }
    fields = form.fields
    if form.compiled_fields and case.mode in full_spec(cell.framework).modes_in(Family.COMPILED):
        fields = form.compiled_fields
    blocks = [f"# {form.title.format(prose(_title(cell, case, cause)))}"]
    for heading, names in fields.items():
        texts = [text for name in names for text in parts[name] if text]
        blocks += [f"## {heading}", *(texts or ["None."])]
    return "\n\n".join(blocks)


def _labelled(label: str, text: str | None) -> str | None:
    return f"**{label}:** {prose(text)}" if text else None


def _title(cell: CellResult, case: CaseResult, cause: Cause | None) -> str:
    where = " ".join(filter(None, [cell.framework, cell.framework_version])) or cell.id
    if case.mode:
        where += f", {case.mode} mode"
    if cause:
        return f"{where}: {cause.summary}"
    return f"{where}: {case.id}: {case.outcome.value}"


def _what_happens(cell: CellResult, case: CaseResult, cause: Cause | None) -> Iterator[str]:
    if cell.status not in (Status.PASSED, Status.FAILED):
        yield f"**The cell's status is {wording.status(cell)}, so this outcome may not be the framework's.**"
    yield prose(_symptom(case))
    if case.reason and not (cause and cause.summary == case.reason):
        yield prose(case.reason) if cause else fenced(case.reason, "text")
    rows = _checks(case)
    if rows:
        yield "\n".join(["| Check | Expected | Actual | Result |", "|---|---|---|---|", *rows])
    if cause:
        category = cause.category
        if category is Category.UNSUPPORTED:  # that says nothing of what was promised
            category = category_of(cell.framework, review=cause.review, intended=case.intended, library=cause.library)
        yield prose(f"Review: {category.value}. {category.meaning} {wording.evidence(cause)}")


def _other_modes(cell: CellResult, case: CaseResult) -> str | None:
    others = [f"{each.mode}: {each.outcome.value}" for each in cell.cases if each.id == case.id and each is not case]
    return _labelled("In other modes", "; ".join(others))


def _first_bad_release(
    cell: CellResult, case: CaseResult, cause: Cause | None, cells: Sequence[CellResult]
) -> str | None:
    if not (case.kind and cell.framework_version):
        return None
    # Each of the run's releases on this device, from old to new, with what it did in this case.
    runs = [
        (other, each)
        for other in in_version_order(cells)
        if (other.framework, other.device, other.installs) == (cell.framework, cell.device, cell.installs)
        if why_left_out(other) is None
        for each in other.cases
        if each.id == case.id and each.mode == case.mode
    ]
    first_bad: str | None = cell.framework_version
    place = next((place for place, (other, _) in enumerate(runs) if other is cell), 0)
    for other, each in reversed(runs[:place]):
        if each.outcome in (Outcome.PASS, Outcome.FIXED) and other.framework_version != first_bad:
            return _labelled("First bad release", f"{first_bad}, of those run. It works in {other.framework_version}.")
        if each.kind is case.kind and each.outcome in (case.outcome, Outcome.DIFFERS, Outcome.FAIL, Outcome.CRASH):
            first_bad = other.framework_version
    if cause and cause.releases:
        return _labelled("Releases", f"It is recorded for {cause.releases}, and shows in {first_bad}.")
    return _labelled(
        "First bad release", f"Not known. The oldest release in these results that shows it is {first_bad}."
    )


def _threads(form: Form, case: CaseResult, cause: Cause | None) -> Iterator[str]:
    links = [case.link, cause.link if cause else None]
    if cause and form.issues:
        numbers = re.findall(r"(?i)\b(?:issue|pull request) (\d+)", cause.evidence or "")
        links += [f"{form.issues}/{number}" for number in numbers]
    known = dict.fromkeys(filter(None, links))
    if known:
        yield f"**Related:** {', '.join(map(_link, known))}"
    if form.issues:
        query = urlencode({"q": f"hook {case.topic or ''}".replace("_", " ").strip()})
        yield f"<!-- Before you file this, look for a thread that has it already: {form.issues}?{query} -->"


def _symptom(case: CaseResult) -> str:
    missing = missing_api(case)
    if case.failed_control:
        return f"{wording.what_fails(case)} fails without any hook, so the case says nothing about hooks."
    if missing:
        return f"Missing API: {missing}"
    if case.outcome in (Outcome.PASS, Outcome.FIXED):
        return "The case passes here, so there is nothing to report upstream."
    if case.kind:
        return _SYMPTOMS[case.kind]
    return f"The outcome is {case.outcome.value}."


def _checks(case: CaseResult) -> list[str]:
    expected, observed = _by_label(case.expected), _by_label(case.observed)
    # Numbers are compared within a tolerance, so only the cell knows which checks were wrong.
    wrong = _by_label((case.observation or {}).get("observed"))
    judged = bool(case.kind) or case.outcome in (Outcome.PASS, Outcome.FIXED, Outcome.UNSUPPORTED)
    rows = []
    for label in expected | observed:
        if label == "(missing)":
            continue
        result = ""
        if judged:
            result = "wrong" if label in wrong or label not in expected else "right"
        values = [_code(wording.value(each[label])) if label in each else "" for each in (expected, observed)]
        columns = [text.replace("|", "\\|") for text in (prose(label), *values, result)]
        rows.append(f"| {' | '.join(columns)} |")
    return rows


def _by_label(values: Any) -> dict[str, Any]:
    if values is None:
        return {}
    return values if isinstance(values, dict) else {"value": values}


def _how_to_see_it(cell: CellResult, case: CaseResult, cause: Cause | None) -> Iterator[str]:
    script = case.script or (cause and cause.script)
    if script:
        if not case.script:
            yield "This script shows the same cause. Its values may differ from those above."
        yield fenced(script.rstrip(), "python")
        yield _ABOUT_A_SCRIPT
        return
    if case.case_script:
        yield fenced(case.case_script.rstrip(), "python")
        yield _ABOUT_A_SCRIPT
        yield "<!-- The script was written from the case, and has not been run. Run it before you file this. -->"
        return
    script = pytest_script(cell, case) if case.outcome.unexpected else None
    if script:
        yield "This script runs the case. It needs the framework, pytest and hookmatrix, and exits with 1 if it fails."
        yield fenced(script.rstrip(), "python")
    source = cell.text_of(case.source)
    if source:
        yield "The case, with its inputs:"
        yield fenced(source, "python")
    else:
        place = f" It is in {_code(f'{case.file}:{case.line}')}." if case.file else ""
        yield f"These results do not hold the case's source.{place}"
    calls = cell.text_of(case.calls)
    if calls:
        yield "The calls that it made through `fw`, in order, and the framework code behind them:"
        yield fenced(calls, "python")


def _script_from_elsewhere(cell: CellResult, case: CaseResult, cells: Sequence[CellResult]) -> Iterator[str]:
    """For a failure that another release or device has too, and there with a known cause."""
    if not case.outcome.unexpected:
        return
    narrowed = [
        dataclasses.replace(other, cases=[each for each in other.cases if each.id == case.id]) for other in cells
    ]
    cause = CauseIndex(narrowed).cause_of(cell, case)
    if cause and cause.script:
        yield prose(f"In another cell the case goes wrong in the same way, for this cause: {cause.summary}")
        yield "The script of that cause needs only the framework and NumPy. It does not choose a device."
        yield fenced(cause.script.rstrip(), "python")


def _versions(cell: CellResult, case: CaseResult, cause: Cause | None) -> str:
    facts = {
        "Framework": " ".join(filter(None, [cell.framework, cell.framework_version])),
        "Mode": case.mode,
        "Device": ", ".join(filter(None, [cell.device, cell.device_name])),
        "Driver": cell.driver,
        "Python": cell.python,
        "NumPy": cell.packages.get("numpy"),
        "Platform": cell.platform,
        "Settings": wording.settings(cell),
        "Installed on top": ", ".join(with_extras(install.spec, install.extras) for install in cell.installs),
        "Recorded for": cause and cause.releases,
        "hookmatrix case": f"{case.label} in {cell.id}",
    }
    return "\n".join(f"- {name}: {_code(value)}" for name, value in facts.items() if value)


def _code(text: str) -> str:
    line = " ".join(wording.printable(text).splitlines())
    ticks = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", line))])
    return f"{ticks} {line} {ticks}" if "`" in line else f"{ticks}{line}{ticks}"


def _link(link: str) -> str:
    return f"<{link}>" if re.fullmatch(r"https?://[\w./#?=&%:+-]+", link) else _code(link)
