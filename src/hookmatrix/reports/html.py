"""index.html: the page's sources and the results in one file.

The page's script lays out the cases. Whatever decides between red and green is worked out here.
"""

from __future__ import annotations

import base64
import functools
import hashlib
import json
import re
from pathlib import Path

from hookmatrix.reports import commands, wording
from hookmatrix.results.model import CellResult, Results
from hookmatrix_cell.protocol.outcomes import Outcome

_SOURCES = Path(__file__).with_name("page")
_SCRIPTS = ("dom.js", "matrix.js", "view.js", "cells.js", "grid.js", "panel.js", "main.js")


def page(results: Results, encoded: bytes, repro: str) -> bytes:
    """`encoded` is the content of results.json, and `repro` the command up to its options."""
    judgement = {
        "unexpected": [outcome.value for outcome in Outcome if outcome.unexpected],
        "cells": [_about(cell, repro) for cell in results.cells],
    }
    template, sources = _sources()
    fields = sources | {
        "conclusion": wording.conclusion(results),
        "verdict": "bad" if results.exit_code else "good",
        "judgement": _in_script(json.dumps(judgement).encode()).decode(),
    }
    before, after = (re.sub(r"{{(\w+)}}", lambda match: fields[match[1]], half) for half in template)
    return before.encode() + _in_script(encoded) + after.encode()


def _about(cell: CellResult, repro: str) -> dict[str, object]:
    arguments = commands.repro_arguments(cell)
    return {
        "wording": wording.status(cell),
        "failedControls": [
            {"title": wording.failed_control(cases), "reason": cases[0].reason} for cases in cell.failed_controls
        ],
        "failsRun": bool(cell.exit_code),
        "times": [[phase, seconds, wording.duration(seconds)] for phase, seconds in cell.timings.items()],
        "command": arguments and f"{repro} {arguments}",
    }


def _in_script(data: bytes) -> bytes:
    """JSON that can neither end its script element nor open a comment in it."""
    return data.replace(b"<", rb"\u003c")


@functools.cache
def _sources() -> tuple[list[str], dict[str, str]]:
    def read(name: str) -> str:
        return (_SOURCES / name).read_text(encoding="utf-8")

    inline = {"style": read("style.css"), "script": "\n".join(map(read, _SCRIPTS))}
    hashes = {
        f"{name}_hash": base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        for name, text in inline.items()
    }
    return read("index.html").split("{{results}}"), inline | hashes
