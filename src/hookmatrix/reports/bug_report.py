"""One case in one cell, as a Markdown report that a framework's maintainers can read without knowing hookmatrix."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from hookmatrix.reports import wording
from hookmatrix.reports.wording import fenced, prose
from hookmatrix.results.causes import Cause, missing_api, recorded_cause
from hookmatrix.results.model import CaseResult, CellResult, Status, with_extras
from hookmatrix_cell.protocol.outcomes import Kind, Outcome

_SYMPTOMS = {
    Kind.SILENT: "The result is wrong, with no error and no warning.",
    Kind.WARNS: "The result is wrong, with a warning.",
    Kind.RAISES: "The framework raises an error.",
    Kind.CRASHES: "The process dies.",
}


def bug_report(cell: CellResult, case: CaseResult) -> str:
    cause = recorded_cause(cell, case)
    parts = [f"# {prose(_title(cell, case, cause))}"]
    if case.summary:
        parts += ["## What is required", prose(case.summary)]
    parts += ["## What happens", *_what_happens(cell, case, cause)]
    parts += ["## How to see it", *_how_to_see_it(cell, case, cause)]
    if cause and cause.workaround:
        parts += ["## Workaround", prose(cause.workaround)]
    if case.traceback:
        parts += ["## Traceback", fenced(case.traceback.rstrip(), "text")]
    if case.output:
        parts += ["## Output", fenced(case.output.rstrip(), "text")]
    parts += ["## Versions", _versions(cell, case, cause)]
    return "\n\n".join(parts)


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
    sentences = [_symptom(case)]
    if cause:
        sentences += [f"{cause.category.value.capitalize()}: {cause.category.meaning}", wording.evidence(cause)]
    yield prose(" ".join(sentences))
    if case.reason and not (cause and cause.summary == case.reason):
        yield prose(case.reason) if cause else fenced(case.reason, "text")
    rows = _checks(case)
    if rows:
        yield "\n".join(["| Check | Expected | Actual | Result |", "|---|---|---|---|", *rows])
    link = case.link or (cause and cause.link)
    if link:
        yield f"Upstream: {_link(link)}"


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
        yield "It needs only the framework and NumPy. It exits with 1 if the difference shows, and with 0 if not."
        return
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
