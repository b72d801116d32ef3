"""Read a JUnit file from any tool as one cell's result."""

from __future__ import annotations

import codecs
import io
import math
import re
from typing import TYPE_CHECKING

from lxml import etree

from hookmatrix.results.codec import MAX_BYTES, UnreadableError
from hookmatrix.results.model import CaseResult, CellResult, Status, judge
from hookmatrix_cell.protocol.excerpt import shorten
from hookmatrix_cell.protocol.outcomes import Outcome

if TYPE_CHECKING:
    from lxml.etree import _Element

_TEXT_SIZE = 16_000
_OUTCOMES = {"error": Outcome.ERROR, "failure": Outcome.FAIL, "skipped": Outcome.SKIPPED}
_BY_ATTRIBUTE = {
    **dict.fromkeys(("fail", "failed", "failure"), Outcome.FAIL),
    **dict.fromkeys(("error", "errored"), Outcome.ERROR),
    **dict.fromkeys(("notrun", "skipped", "disabled", "suppressed"), Outcome.SKIPPED),
}
_SIGNATURES = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (b"<\0", "utf-16-le"),
    (b"\0<", "utf-16-be"),
)
_CONTROLS = bytes([*range(9), 11, 12, *range(14, 32)])
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_PROLOG_PART = re.compile(rb"\s+|<!--.*?-->|<\?.*?\?>", re.DOTALL)
_REFERENCE = re.compile(r"&#(?:x([0-9a-fA-F]{1,6})|([0-9]{1,7}));")


class NotJunitError(UnreadableError):
    """Well-formed XML of another kind, such as a coverage report."""


def read_junit(data: bytes, cell_id: str, name: str) -> CellResult:
    if len(data) > MAX_BYTES:
        raise UnreadableError(f"{name} is larger than {MAX_BYTES >> 30} GiB")
    data = _as_utf8(data)
    if not data:
        raise UnreadableError(f"{name} is empty")
    try:
        cases = _read_cases(data, name)
    except etree.XMLSyntaxError as error:
        raise UnreadableError(f"{name} is cut short or is not XML: {error.msg}") from None
    status, reason = judge(cases)
    if status is Status.ERROR and not cases:
        reason = f"nothing executed: {name} holds no test case"
    seconds = round(sum(case.duration for case in cases), 3)
    return CellResult(
        id=cell_id, framework="", device="", status=status, reason=reason, timings={"tests": seconds}, cases=cases
    )


def _as_utf8(data: bytes) -> bytes:
    """As UTF-8 without a declaration, and without the characters that tools write although XML forbids them."""
    encoding = next((name for start, name in _SIGNATURES if data.startswith(start)), None)
    plain = not encoding and data.isascii() and len(data.translate(None, _CONTROLS)) == len(data)
    if not plain or re.search(rb"&#(?!(?:10|13|9|34|39|x?0*[aAdD9]);)", data):
        text = _REFERENCE.sub(_allowed_reference, _decoded(data, encoding))
        data = _FORBIDDEN.sub(lambda match: _visible(match[0]), text.strip("\0")).encode()
    return re.sub(rb"\A<\?xml[^>]*>", b"", data.strip(), count=1)


def _decoded(data: bytes, encoding: str | None) -> str:
    if encoding:
        return data.decode(encoding, errors="replace")
    declared = re.match(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""", data)
    name = declared[1].decode().lower() if declared else "utf-8"
    # A declaration that can be read as ASCII is not in UTF-16, whatever it says. GB18030 covers GBK and GB2312.
    name = "utf-8" if name.startswith(("utf", "us-ascii")) else "gb18030" if name.startswith("gb") else name
    for candidate in (name, "utf-8"):
        try:
            return data.decode(candidate)
        except (LookupError, UnicodeError):
            continue
    # UTF-8 with a few stray bytes still has sequences that decode. Otherwise it is Windows's code page.
    mostly = data.decode("utf-8", errors="replace")
    return mostly if not mostly.replace("\ufffd", "").isascii() else data.decode("cp1252", errors="replace")


def _allowed_reference(match: re.Match[str]) -> str:
    character = chr(min(int(match[1], 16) if match[1] else int(match[2]), 0x10FFFF))
    return _visible(character) if _FORBIDDEN.match(character) else match[0]


def _visible(character: str) -> str:
    return character.encode("unicode_escape").decode()


def _read_cases(data: bytes, name: str) -> list[CaseResult]:
    if _declares_entities(data):
        raise UnreadableError(f"{name} declares XML entities, which are never expanded; write it without a DOCTYPE")
    parser = etree.iterparse(
        io.BytesIO(data), tag="{*}testcase", resolve_entities=False, no_network=True, huge_tree=True
    )
    cases = []
    for _, element in parser:
        cases.append(_case(element))
        element.clear()
    root = parser.root
    assert root is not None
    if _tag(root) not in ("testsuites", "testsuite"):
        raise NotJunitError(f"{name} is not JUnit: its root element is <{_tag(root)}>")
    # A suite that fails to start reports that outside any case.
    for element in root.iter("{*}error", "{*}failure"):
        suite = element.getparent()
        assert suite is not None
        case = CaseResult(id=f"{suite.get('name') or ''}::(suite)", mode=None, outcome=Outcome.ERROR)
        case.reason = element.get("message") or shorten((element.text or "").strip(), 500)
        cases.append(case)
    return cases


def _declares_entities(data: bytes) -> bool:
    """Looks at the prolog only: a test's output may well quote a DOCTYPE."""
    position = 0
    while skipped := _PROLOG_PART.match(data, position):
        position = skipped.end()
    return data.startswith(b"<!DOCTYPE", position) and b"<!ENTITY" in data


def _case(element: _Element) -> CaseResult:
    get = element.get
    topic = get("classname")
    if not topic and (suite := element.getparent()) is not None:
        topic = suite.get("name")
    name = get("name") or "(unnamed)"
    outcome = _BY_ATTRIBUTE.get((get("status") or "").lower(), Outcome.PASS)
    case = CaseResult(
        id=f"{topic}::{name}" if topic else name,
        mode=None,
        outcome=outcome,
        topic=topic,
        duration=_seconds(get("time")),
    )
    if len(element):
        children = {_tag(child): child for child in reversed(element)}
        if tag := next((tag for tag in _OUTCOMES if tag in children), None):
            text = shorten("".join(children[tag].itertext()).strip(), _TEXT_SIZE)
            case.outcome = outcome if outcome.unexpected and tag == "skipped" else _OUTCOMES[tag]
            case.reason = shorten(children[tag].get("message") or text.partition("\n")[0], 2000) or None
            if case.outcome.unexpected:
                output = "".join(children[tag].text or "" for tag in ("system-out", "system-err") if tag in children)
                case.traceback, case.output = text or None, shorten(output, _TEXT_SIZE) or None
    return case


def _tag(element: _Element) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def _seconds(text: str | None) -> float:
    """A time in any locale. A comma alone is a decimal comma, as those who group thousands also write decimals."""
    try:
        seconds = float(text or 0)
    except ValueError:
        digits = re.sub(r"[\s'\u2019_]|s$", "", text or "")
        mark = max(".,", key=digits.rfind)
        whole, _, fraction = digits.rpartition(mark) if digits.count(mark) == 1 else (digits, "", "0")
        whole = re.sub("[.,]", "", whole)
        seconds = float(f"{whole}.{fraction}") if f"{whole}{fraction}".isdecimal() else 0
    return seconds if 0 <= seconds < math.inf else 0.0
