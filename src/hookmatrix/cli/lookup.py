"""`hookmatrix lookup`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping

from packaging.version import InvalidVersion, Version

from hookmatrix.errors import ExitCode, UsageError, suggest
from hookmatrix.reports import lookup
from hookmatrix.results.known.answers import causes_for, working_for
from hookmatrix.results.known.frameworks import Known, known_frameworks
from hookmatrix.settings import Settings
from hookmatrix_cell.frameworks import FRAMEWORKS


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    words = " ".join(options.words).strip()
    only = options.framework
    if only is not None and only not in FRAMEWORKS:
        raise UsageError(f'nothing is known of a framework "{only}"; {suggest(only, FRAMEWORKS)}')
    if options.format == "html":
        if words or only or options.release:
            raise UsageError("the page holds all that is known, and has its own search; give only --format html")
        _print_page(known_frameworks())
        return ExitCode.OK

    frameworks = known_frameworks(_versions(options.release, only))
    causes = causes_for(words, frameworks, only)
    working = []
    if options.format == "json":
        print(lookup.as_json(causes, frameworks))
    else:
        working = working_for(words, frameworks, only)
        as_words = lookup.as_text if options.format == "text" else lookup.as_markdown
        if causes or working:
            print(as_words(causes, working, frameworks, is_index=not words))
    if causes or working:
        return ExitCode.OK
    print("hookmatrix: nothing matches; try fewer or other words, or none for a list of all causes", file=sys.stderr)
    return ExitCode.UNEXPECTED


def _versions(version: str | None, only: str | None) -> dict[str, str]:
    if version is None:
        return {}
    try:
        return dict.fromkeys([only] if only else FRAMEWORKS, str(Version(version)))
    except InvalidVersion:
        raise UsageError(f'--version: "{version}" is not a version; give one such as 2.13.0') from None


def _print_page(frameworks: Mapping[str, Known]) -> None:
    from hookmatrix.reports.html import page_without_a_run  # slow to import

    sys.stdout.buffer.write(page_without_a_run(frameworks))
