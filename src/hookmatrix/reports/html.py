"""index.html: the page's sources and the results in one file.

The page's script lays out the cases. Whatever decides between red and green is worked out here.
"""

from __future__ import annotations

import base64
import functools
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from hookmatrix.reports import wording
from hookmatrix.reports.page_data import PageData
from hookmatrix.results.known.frameworks import Known
from hookmatrix.results.model import Results

_SOURCES = Path(__file__).with_name("page")
_SCRIPTS = ("dom.js", "matrix.js", "search.js", "view.js", "cells.js", "grid.js", "causes.js", "panel.js", "main.js")


def page(results: Results, repro: str) -> bytes:
    """`repro` is the command up to its options."""
    return _filled(PageData(results, repro), wording.conclusion(results), "bad" if results.exit_code else "good")


def page_without_a_run(frameworks: Mapping[str, Known]) -> bytes:
    """The recorded outcomes, and every known cause, also those of other releases and devices."""
    results = Results(cells=[known.cell for known in frameworks.values()])
    causes = [each.cause for known in frameworks.values() for each in known.causes]
    return _filled(PageData(results, None, causes), "What is known of hooks", "")


def _filled(data: PageData, conclusion: str, verdict: str) -> bytes:
    template, sources = _sources()
    fields = sources | {
        "conclusion": conclusion,
        "verdict": verdict,
        "overview": _in_script(data.overview),
        "shared": _in_script(data.shared),
        "details": _in_script(data.details),
    }
    return re.sub(r"{{(\w+)}}", lambda match: fields[match[1]], template).encode()


def _in_script(data: bytes) -> str:
    """JSON that can neither end its script element nor open a comment in it."""
    return data.replace(b"<", rb"\u003c").decode()


@functools.cache
def _sources() -> tuple[str, dict[str, str]]:
    def read(name: str) -> str:
        return (_SOURCES / name).read_text(encoding="utf-8")

    inline = {"style": read("style.css"), "script": "\n".join(map(read, _SCRIPTS))}
    hashes = {
        f"{name}_hash": base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        for name, text in inline.items()
    }
    return read("index.html"), inline | hashes
