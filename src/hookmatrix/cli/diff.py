"""`hookmatrix diff`."""

from __future__ import annotations

import argparse
from typing import Any

from hookmatrix.errors import ExitCode
from hookmatrix.reports import changes
from hookmatrix.results.comparison import compare_runs
from hookmatrix.results.merging import read_results
from hookmatrix.settings import Settings
from hookmatrix.system.garbage import no_collection
from hookmatrix.system.redaction import redact

_FORMATS = {"text": changes.as_text, "markdown": changes.as_markdown, "json": changes.as_json}


@no_collection()
def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    old, new = (read_results(path, _did_not_pass) for path in (options.old, options.new))
    comparison = compare_runs(old, new)
    print(redact(_FORMATS[options.format](comparison)))
    return ExitCode.UNEXPECTED if comparison.is_worse else ExitCode.OK


def _did_not_pass(case: dict[str, Any]) -> bool:
    return bool(case["outcome"] != "pass")
