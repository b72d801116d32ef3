"""JUnit XML, within the schema that Jenkins uses: one suite for each cell."""

from __future__ import annotations

import collections
import io
from typing import TYPE_CHECKING

from lxml import etree

from hookmatrix.reports import wording
from hookmatrix.reports.wording import printable
from hookmatrix.results.causes import Cause, recorded_cause
from hookmatrix.results.model import CaseResult, CellResult, Results, Status
from hookmatrix_cell.protocol.outcomes import Outcome

if TYPE_CHECKING:
    from lxml.etree import _Element

_ELEMENTS = {
    **dict.fromkeys((Outcome.DIFFERS, Outcome.UNSUPPORTED, Outcome.SKIPPED), "skipped"),
    **dict.fromkeys((Outcome.FAIL, Outcome.FIXED), "failure"),
    **dict.fromkeys((Outcome.CRASH, Outcome.TIMEOUT, Outcome.ERROR), "error"),
}
_PROPERTIES = (
    *("framework", "framework_version", "device", "device_name", "driver", "python", "platform"),
    *("engine", "image", "image_id", "image_digest", "run", "shard"),
)


def junit(results: Results) -> bytes:
    cells = list(results.cells)
    if results.merged and results.no_cell_ran:
        cells.append(CellResult(id="hookmatrix", framework="", device="", status=Status.ERROR, reason="no cell ran"))
    totals = _counts([case for cell in cells for case in _cases(cell)])
    del totals["skipped"]  # the schema has it on suites only
    seconds = sum(sum(cell.timings.values()) for cell in cells)

    file = io.BytesIO()
    # One suite at a time, so that a large merge never holds the whole tree.
    with etree.xmlfile(file, encoding="UTF-8") as document:
        document.write_declaration()
        with document.element("testsuites", {"name": "hookmatrix", **totals, "time": f"{seconds:.3f}"}):
            for cell in cells:
                document.write(_suite(cell), pretty_print=True)
    return file.getvalue() + b"\n"


def _cases(cell: CellResult) -> list[CaseResult]:
    """What went wrong with the cell itself comes first, as a case: JUnit has no other place for it."""
    if cell.status in (Status.PASSED, Status.FAILED):
        return cell.cases
    harmless = cell.status is Status.NOT_RUN and not cell.exit_code
    outcome = Outcome.SKIPPED if harmless else Outcome.ERROR
    return [CaseResult(id=f"({cell.status.value})", mode=None, outcome=outcome, reason=cell.reason), *cell.cases]


def _counts(cases: list[CaseResult]) -> dict[str, str]:
    elements = collections.Counter(_ELEMENTS.get(case.outcome) for case in cases)
    return {
        "tests": str(len(cases)),
        "failures": str(elements["failure"]),
        "errors": str(elements["error"]),
        "skipped": str(elements["skipped"]),
    }


def _suite(cell: CellResult) -> _Element:
    cases = _cases(cell)
    seconds = sum(cell.timings.values())
    suite = etree.Element("testsuite", {"name": printable(cell.id), **_counts(cases), "time": f"{seconds:.3f}"})
    if cell.started:
        suite.set("timestamp", printable(cell.started[:19]))

    properties = etree.SubElement(suite, "properties")
    values = {"status": wording.status(cell), "notes": "; ".join(cell.notes)}
    values |= {name: getattr(cell, name) for name in _PROPERTIES}
    for name, value in values.items():
        if value:
            etree.SubElement(properties, "property", name=name, value=printable(value))
    for name, value in cell.settings.items():
        etree.SubElement(properties, "property", name=printable(f"setting.{name}"), value=printable(value))

    uses: collections.Counter[tuple[str, str]] = collections.Counter()
    for case in cases:
        classname = printable(f"{cell.id}.{case.topic}" if case.topic else cell.id)
        name = printable(case.label.removeprefix(f"{case.topic}::"))
        # Another tool's file can name two cases alike, and Jenkins would fold them into one.
        uses[classname, name] += 1
        if uses[classname, name] > 1:
            name += f" ({uses[classname, name]})"
        element = etree.SubElement(suite, "testcase", classname=classname, name=name, time=f"{case.duration:.3f}")
        _add_details(element, case, recorded_cause(cell, case))
    return suite


def _add_details(element: _Element, case: CaseResult, cause: Cause | None) -> None:
    if case.outcome is not Outcome.PASS:
        message = case.outcome.value
        if case.kind and case.outcome is Outcome.DIFFERS:
            message += f" ({case.kind.value})"
        if case.reason:
            message += f": {case.reason}"
        detail = etree.SubElement(element, _ELEMENTS[case.outcome], type=case.outcome.value, message=printable(message))
        lines = [case.script, *wording.comparison(case), case.link, case.traceback]
        if cause and case.outcome is Outcome.DIFFERS:
            lines = [wording.cause_title(cause), wording.evidence(cause), *lines]
        detail.text = printable("\n".join(filter(None, lines)))
    if case.output or wording.retries(case):
        output = "\n".join(filter(None, [wording.retries(case), case.output]))
        etree.SubElement(element, "system-out").text = printable(output)
