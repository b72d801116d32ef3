"""JUnit XML, within the schema that Jenkins uses: one suite for each cell.

It is written as text, piece by piece, which takes a fraction of the time and memory of a tree.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator

from hookmatrix.reports import wording
from hookmatrix.results.model import CaseResult, CellResult, Results, Status
from hookmatrix_cell.protocol.outcomes import Outcome

_ELEMENTS = {
    **dict.fromkeys((Outcome.DIFFERS, Outcome.UNSUPPORTED, Outcome.SKIPPED), "skipped"),
    **dict.fromkeys((Outcome.FAIL, Outcome.FIXED), "failure"),
    **dict.fromkeys((Outcome.CRASH, Outcome.TIMEOUT, Outcome.ERROR), "error"),
}
_PROPERTIES = (
    *("framework", "framework_version", "device", "device_name", "driver", "python", "platform"),
    *("engine", "image", "image_id", "image_digest", "run", "shard"),
)
_SPECIAL = re.compile(r"[^ !#-%\'-;=?-~]")
_IN_TEXT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_IN_ATTRIBUTE = _IN_TEXT | str.maketrans({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})


def junit(results: Results) -> Iterator[bytes]:
    suites = [(cell, [*_own_case(cell), *cell.cases]) for cell in results.cells]
    if results.merged and results.no_cell_ran:
        nothing = CellResult(id="hookmatrix", framework="", device="", status=Status.ERROR, reason="no cell ran")
        suites.append((nothing, _own_case(nothing)))
    counts = [_count(cases) for _, cases in suites]
    total = sum(counts, collections.Counter())
    seconds = sum(sum(cell.timings.values()) for cell in results.cells)
    yield b'<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<testsuites name="hookmatrix" {_counts(total)} time="{seconds:.3f}">\n'.encode()
    for (cell, cases), count in zip(suites, counts, strict=True):
        yield "".join(_suite(cell, cases, count)).encode()
    yield b"</testsuites>\n"


def _own_case(cell: CellResult) -> list[CaseResult]:
    """What went wrong with the cell itself, as a case: JUnit has no other place for it."""
    if cell.status in (Status.PASSED, Status.FAILED):
        return []
    harmless = cell.status is Status.NOT_RUN and not cell.exit_code
    outcome = Outcome.SKIPPED if harmless else Outcome.ERROR
    return [CaseResult(id=f"({cell.status.value})", mode=None, outcome=outcome, reason=cell.reason)]


def _count(cases: list[CaseResult]) -> collections.Counter[str]:
    count = collections.Counter({"tests": len(cases)})
    for outcome, number in collections.Counter([case.outcome for case in cases]).items():
        count[_ELEMENTS.get(outcome, "passed")] += number
    return count


def _counts(count: collections.Counter[str]) -> str:
    return f'tests="{count["tests"]}" failures="{count["failure"]}" errors="{count["error"]}"'


def _suite(cell: CellResult, cases: list[CaseResult], count: collections.Counter[str]) -> Iterator[str]:
    name = _attribute(cell.id)
    started = f' timestamp="{_attribute(cell.started[:19])}"' if cell.started else ""
    seconds = sum(cell.timings.values())
    yield f'<testsuite name="{name}" {_counts(count)} skipped="{count["skipped"]}" time="{seconds:.3f}"{started}>\n'
    properties = {"status": wording.status(cell)} | {key: getattr(cell, key) for key in _PROPERTIES}
    yield "<properties>\n"
    yield from (f'<property name="{key}" value="{_attribute(text)}"/>\n' for key, text in properties.items() if text)
    yield "</properties>\n"

    classes: dict[str | None, str] = {None: name, "": name}
    seen: dict[str, int] = {}
    for case in cases:
        topic = case.topic
        if topic not in classes:
            classes[topic] = f"{name}.{_attribute(str(topic))}"
        title = case.label.removeprefix(f"{topic}::")
        identity = f'classname="{classes[topic]}" name="{_attribute(title)}'
        # Another tool's file can name two cases alike, and Jenkins would fold them into one.
        repeats = seen[identity] = seen.get(identity, 0) + 1
        opening = f'<testcase {identity}{f" ({repeats})" if repeats > 1 else ""}" time="{case.duration:.3f}"'
        yield f"{opening}/>\n" if case.outcome is Outcome.PASS else f"{opening}>{_detail(case)}</testcase>\n"
    yield "</testsuite>\n"


def _detail(case: CaseResult) -> str:
    element = _ELEMENTS[case.outcome]
    kind = case.outcome.value + (f" ({case.kind.value})" if case.kind and case.outcome is Outcome.DIFFERS else "")
    message = f"{kind}: {case.reason}" if case.reason else kind
    body = "\n".join(filter(None, [*wording.comparison(case), case.link, case.traceback]))
    output = f"<system-out>{_text(case.output)}</system-out>" if case.output else ""
    return f'<{element} type="{case.outcome.value}" message="{_attribute(message)}">{_text(body)}</{element}>{output}'


def _attribute(text: str) -> str:
    return wording.printable(text).translate(_IN_ATTRIBUTE) if _SPECIAL.search(text) else text


def _text(text: str) -> str:
    return wording.printable(text).translate(_IN_TEXT)
