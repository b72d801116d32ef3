"""Read a JUnit file from any tool as one cell's result."""

from __future__ import annotations

import io
import math
import re
from typing import TYPE_CHECKING

from lxml import etree

from hookmatrix.results.codec import UnreadableError
from hookmatrix.results.model import CaseResult, CellResult, status_of
from hookmatrix.system.text import decode_text
from hookmatrix_cell.protocol.excerpt import shorten
from hookmatrix_cell.protocol.outcomes import Outcome

if TYPE_CHECKING:
    from lxml.etree import _Element

_REASON_SIZE = 2_000
_TEXT_SIZE = 16_000
_MOST_COPIES_OF_A_LOG = 10
_BY_ATTRIBUTE = {
    **dict.fromkeys(("fail", "failed", "failure"), Outcome.FAIL),
    **dict.fromkeys(("error", "errored", "aborted", "crashed", "timeout"), Outcome.ERROR),
    **dict.fromkeys(("notrun", "skipped", "disabled", "suppressed"), Outcome.SKIPPED),
}
_FAILURES = ("error", "failure")
_RETRIES = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
"""Maven Surefire's elements for the attempts that did not decide the outcome."""
_OUTPUTS = ("system-out", "system-err")
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_REFERENCE = re.compile(r"&#(?:x([0-9a-fA-F]{1,6})|([0-9]{1,7}));")
_PROLOG_PART = re.compile(r"\s+|<!--.*?-->|<\?.*?\?>", re.DOTALL)


class NotJunitError(UnreadableError):
    """Well-formed XML of another kind, such as a coverage report."""


def read_junit(data: bytes, cell_id: str, name: str) -> CellResult:
    # Only the opening markup is a fair sample: escape codes in a test's output count against the right encoding.
    text = _legal_xml(decode_text(data, sample=38).text)
    if not text:
        raise UnreadableError(f"{name} is empty")
    if _declares_entities(text):
        raise UnreadableError(f"{name} declares XML entities, which are never expanded; write it without a DOCTYPE")
    try:
        cases = _read_cases(text, name)
    except etree.XMLSyntaxError as error:
        raise UnreadableError(f"{name} is cut short or is not XML: {error.msg}") from None
    status, reason = status_of(cases)
    if not cases:
        reason = f"nothing executed: {name} holds no test case"
    seconds = round(sum(case.duration for case in cases), 3)
    return CellResult(
        id=cell_id, framework="", device="", status=status, reason=reason, timings={"tests": seconds}, cases=cases
    )


def _legal_xml(text: str) -> str:
    """Write out the characters that tools put in although XML forbids them."""

    def visible(character: str) -> str:
        return character.encode("unicode_escape").decode()

    def legal_reference(match: re.Match[str]) -> str:
        number = int(match[1], 16) if match[1] else int(match[2])
        character = chr(min(number, 0x10FFFF))
        return visible(character) if _FORBIDDEN.match(character) else match[0]

    text = _REFERENCE.sub(legal_reference, text.strip("\0").strip())
    return _FORBIDDEN.sub(lambda match: visible(match[0]), text)


def _declares_entities(text: str) -> bool:
    """Look at the prolog only: a test's output may well quote a DOCTYPE."""
    position = 0
    while skipped := _PROLOG_PART.match(text, position):
        position = skipped.end()
    return text.startswith("<!DOCTYPE", position) and "<!ENTITY" in text


def _read_cases(text: str, name: str) -> list[CaseResult]:
    parser = etree.iterparse(
        io.BytesIO(text.encode()),
        events=("start", "end"),
        tag=("{*}testcase", "{*}testsuite", "{*}testsuites"),
        encoding="utf-8",
        resolve_entities=False,
        no_network=True,
        huge_tree=True,
    )
    cases: list[CaseResult] = []
    suite_starts: list[int] = []
    for event, element in parser:
        is_case = _tag(element) == "testcase"
        if event == "start":
            if not is_case:
                suite_starts.append(len(cases))
        elif is_case:
            cases.append(_case(element))
            element.clear()
        else:
            cases += _end_suite(element, cases[suite_starts.pop() :])
            element.clear()
    assert parser.root is not None
    if _tag(parser.root) not in ("testsuites", "testsuite"):
        raise NotJunitError(f"{name} is not JUnit: its root element is <{_tag(parser.root)}>")
    return cases


def _end_suite(suite: _Element, cases: list[CaseResult]) -> list[CaseResult]:
    """The failures that a suite reports outside any case. Its log goes to the failures that have none."""
    reasons = [_message(element) for element in suite.iter("{*}error", "{*}failure")]
    failed = [case for case in cases if case.outcome.unexpected]
    counted = _count(suite, "failures") + _count(suite, "errors")
    if not reasons and not failed and counted > sum(case.retries for case in cases):
        reasons.append(f"the suite's header counts {counted} as failed, but no case shows a failure")
    name = f"{suite.get('name') or ''}::(suite)"
    own = [CaseResult(id=name, mode=None, outcome=Outcome.ERROR, reason=reason) for reason in reasons]

    without_log = [case for case in (*own, *failed) if not case.output]
    for case in without_log[:_MOST_COPIES_OF_A_LOG]:
        case.output = _output(suite)
    return own


def _case(element: _Element) -> CaseResult:
    topic = element.get("classname")
    name = element.get("name")
    cut_off = not name and not topic
    suite = element.getparent()
    if not topic and suite is not None:
        topic = suite.get("name")
    name = name or "(unnamed)"
    case = CaseResult(
        id=f"{topic}::{name}" if topic else name,
        mode=None,
        outcome=_outcome_by_attributes(element),
        topic=topic,
        duration=_seconds(element.get("time")),
    )
    if len(element):
        _add_details(case, element)
    if cut_off and case.outcome is Outcome.PASS:
        case.outcome = Outcome.ERROR
        case.reason = "a case has no name, which is what pytest writes when it is interrupted; run the tests again"
    return case


def _outcome_by_attributes(element: _Element) -> Outcome:
    # GoogleTest says `status="run" result="skipped"`.
    status = _BY_ATTRIBUTE.get(element.get("status", "").lower())
    result = _BY_ATTRIBUTE.get(element.get("result", "").lower())
    if result is not None and result.unexpected:
        return result
    return status or result or Outcome.PASS


def _add_details(case: CaseResult, element: _Element) -> None:
    failures = _children(element, *_FAILURES)
    skips = _children(element, "skipped")
    case.retries = len(_children(element, *_RETRIES))
    if failures:
        case.outcome = Outcome.ERROR if _children(element, "error") else Outcome.FAIL
    elif skips and _could_not_start(element, skips[0]):
        case.outcome = Outcome.ERROR
    elif skips and not case.outcome.unexpected:
        case.outcome = Outcome.SKIPPED
    details = failures or skips
    case.reason = shorten("\n".join(filter(None, map(_message, details))), _REASON_SIZE) or None
    if case.outcome.unexpected:
        case.traceback = shorten("\n\n".join(filter(None, map(_text, details))), _TEXT_SIZE) or None
        case.output = _output(element)


def _could_not_start(element: _Element, skip: _Element) -> bool:
    """CTest writes a test that it could not start as skipped. The message of a real skip starts with SKIP_."""
    message = skip.get("message", "")
    return element.get("status") == "notrun" and bool(message) and not message.lower().startswith(("skip", "disabled"))


def _children(element: _Element, *tags: str) -> list[_Element]:
    return [child for child in element if _tag(child) in tags]


def _message(element: _Element) -> str:
    return shorten(element.get("message") or _text(element).partition("\n")[0], _REASON_SIZE)


def _text(element: _Element) -> str:
    return "".join(element.itertext()).strip()


def _output(element: _Element) -> str | None:
    return shorten("".join(child.text or "" for child in _children(element, *_OUTPUTS)), _TEXT_SIZE) or None


def _count(suite: _Element, attribute: str) -> int:
    text = suite.get(attribute, "").strip()
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def _tag(element: _Element) -> str:
    """Without its namespace. A comment's tag is not a string."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def _seconds(text: str | None) -> float:
    try:
        seconds = float(text or 0)
    except ValueError:
        seconds = _localised_number(text or "")
    return seconds if 0 <= seconds < math.inf else 0.0


def _localised_number(text: str) -> float:
    """A comma alone is a decimal comma, as those who group thousands also write decimals."""
    digits = re.sub(r"[\s'\u2019_]|s$", "", text)
    last_mark = max(".,", key=digits.rfind)
    whole, fraction = digits, "0"
    if digits.count(last_mark) == 1:
        whole, fraction = digits.split(last_mark)
    whole = re.sub("[.,]", "", whole)
    return float(f"{whole}.{fraction}") if f"{whole}{fraction}".isdecimal() else 0
