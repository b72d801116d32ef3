"""The results in the compact form that the page reads.

Thousands of cases share a summary, a reason or their values, so each such value is stored once and named by its
place in a table. The page parses `shared` as it loads, and a line of `details` only when a square opens.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import pydantic_core

from hookmatrix.reports import commands, history, wording
from hookmatrix.results.categories import Category
from hookmatrix.results.causes import Cause, CauseIndex, missing_api, recorded_cause
from hookmatrix.results.codec import adapter
from hookmatrix.results.history import History, by_framework_and_device, histories, version_of
from hookmatrix.results.known.search import vocabulary
from hookmatrix.results.model import CaseResult, CellResult, Results
from hookmatrix_cell.frameworks import full_spec
from hookmatrix_cell.protocol.outcomes import Outcome

_UNUSED_FIELDS = {"cases", "collected", "causes", "sources", "base_packages", "installed"}
_ABOUT = ("topic", "summary", "file", "line")
_VERDICT = (
    *("mode", "outcome", "kind", "reason", "link", "intended"),
    *("missing", "failedControl", "retries", "repeated", "cause", "category"),
)


class _Table:
    """JSON values, each stored once."""

    def __init__(self) -> None:
        self.places: dict[bytes, int] = {}
        self._records: dict[tuple[Any, ...], int] = {}

    def add(self, value: Any) -> int:
        return self.places.setdefault(_json(value), len(self.places))

    def add_record(self, names: Sequence[str], values: tuple[Any, ...]) -> int:
        """Add an object. Most have been seen before, and are found without being encoded again."""
        key = names, values
        if key not in self._records:
            self._records[key] = self.add(_without_none(dict(zip(names, values, strict=True))))
        return self._records[key]


class PageData:
    def __init__(self, results: Results, repro: str | None, causes: Sequence[Cause] = ()) -> None:
        """`repro` is the command up to its options, or None if nothing was run. `causes` are listed in any case."""
        self._repro = repro
        self._shared = _Table()
        self._details = _Table()
        self._causes: dict[str, Cause] = {}
        cells = []
        for group in by_framework_and_device(results.cells):
            index = CauseIndex(group)
            cells += [self._cell(cell, index) for cell in group]
        self._causes |= {cause.key: cause for cause in causes}
        compared = [self._history(each) for each in histories(results.cells) if len(each.releases) > 1]
        self.overview = _json(
            {
                "unexpected": [outcome for outcome in Outcome if outcome.unexpected],
                "withoutRun": repro is None,
                "vocabulary": vocabulary(),
                "categories": [[each.value, each.heading, each.meaning] for each in Category],
                "earlier": results.earlier,
                "cells": cells,
                "causes": [self._cause(cause) for cause in self._causes.values()],
                "histories": compared,
            }
        )
        self.shared = b"[" + b",".join(self._shared.places) + b"]"
        self.details = b"\n".join(self._details.places)

    def _cell(self, cell: CellResult, index: CauseIndex) -> dict[str, Any]:
        data: dict[str, Any] = adapter(CellResult).dump_python(cell, mode="json", exclude=_UNUSED_FIELDS)
        arguments = commands.repro_arguments(cell)
        controls = [
            {"title": wording.failed_control(cases), "reason": cases[0].reason} for cases in cell.failed_controls
        ]
        return data | {
            "wording": wording.status(cell),
            "causeTally": wording.cause_tally(cell),
            "version": version_of(cell),
            "modes_not_run": wording.modes_not_run(cell),
            "apis": {mode.name: mode.api for mode in full_spec(cell.framework).modes},
            "failedControls": controls,
            "failsRun": bool(cell.exit_code),
            "times": [[phase, seconds, wording.duration(seconds)] for phase, seconds in cell.timings.items()],
            "command": self._repro and arguments and f"{self._repro} {arguments}",
            "texts": {key: self._details.add(text) for key, text in cell.sources.items()},
            "cases": [self._case(cell, case, index.cause_of(cell, case)) for case in cell.cases],
            "lost": list(_lost_cases(cell)),
        }

    def _case(self, cell: CellResult, case: CaseResult, cause: Cause | None) -> tuple[int, ...]:
        """`unpack` in matrix.js reads this."""
        if cause:
            self._causes[cause.key] = cause
        # The cause is listed at its gravest, but this case's entry may say that it is intended here.
        own = recorded_cause(cell, case) if case.outcome is Outcome.DIFFERS else None
        about = case.topic, case.summary, case.file, case.line
        verdict = (
            *(case.mode, case.outcome, case.kind, case.reason, case.link, case.intended),
            *(missing_api(case), wording.what_fails(case), case.retries, case.repeated, cause and cause.key),
            own and own.category,
        )
        evidence = (
            *(case.expected, case.observed, case.observation),
            *(case.traceback, case.output, case.calls, case.case_script),
        )
        return (
            self._shared.add(case.id),
            self._shared.add_record(_ABOUT, about),
            self._shared.add_record(_VERDICT, verdict),
            self._details.add(evidence),
            self._details.add(case.source),
            round(case.duration * 1000),
        )

    def _cause(self, cause: Cause) -> dict[str, Any]:
        return _without_none(dataclasses.asdict(cause)) | {"key": cause.key}

    def _history(self, releases: History) -> dict[str, Any]:
        timelines = []
        for timeline in releases.timelines:
            self._causes.setdefault(timeline.cause.key, timeline.cause)
            states = [history.state(each) for each in timeline.evidence]
            told = {"states": states, "story": history.story(timeline), "changed": bool(timeline.events)}
            timelines.append({"cause": timeline.cause.key, **told})
        return vars(releases) | {"timelines": timelines}


def _lost_cases(cell: CellResult) -> Iterator[Sequence[str | None]]:
    """The id and the mode of each case that was collected, but has no outcome."""
    if not cell.collected:
        return
    reported = {case.label for case in cell.cases}
    modes = {case.mode for case in cell.cases}.union(cell.definition.modes if cell.definition else ())
    for label in cell.collected:
        if label not in reported:
            name, _, mode = label.rpartition("@")
            yield (name, mode) if name and mode in modes else (label, None)


def _without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _json(value: Any) -> bytes:
    return pydantic_core.to_json(value, inf_nan_mode="null")
