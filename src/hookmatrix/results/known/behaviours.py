"""behaviours.json: what each case did in one whole run on the CPU. scripts/generate_docs.py writes it.

It has a line for each behaviour. Under a framework and a mode, each verdict lists the places of its cases' parameters.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hookmatrix.results.model import CaseResult, CellResult, Status
from hookmatrix_cell.protocol.outcomes import Kind, Outcome

PATH = Path(__file__).with_name("behaviours.json")


def behaviour_of(case_id: str) -> str:
    return case_id.partition("[")[0]


def encode(cells: Iterable[CellResult]) -> str:
    """Of each framework, the first cell on the CPU counts."""
    releases: dict[str, str | None] = {}
    behaviours: dict[str, dict[str, Any]] = {}
    for cell in cells:
        if cell.device != "cpu" or cell.framework in releases:
            continue
        releases[cell.framework] = cell.framework_version
        for case in sorted(cell.cases, key=lambda case: case.id):
            name = behaviour_of(case.id)
            first: dict[str, Any] = {"topic": case.topic, "summary": case.summary, "parameters": [], "runs": {}}
            about = behaviours.setdefault(name, first)
            parameter = case.id.removeprefix(name)
            if parameter not in about["parameters"]:
                about["parameters"].append(parameter)
            verdict = " ".join([case.outcome.value, case.kind or "", case.cause or ""]).strip()
            verdicts = about["runs"].setdefault(cell.framework, {}).setdefault(case.mode, {})
            verdicts.setdefault(verdict, []).append(about["parameters"].index(parameter))
    lines = [f'"{name}":{json.dumps(behaviours[name], separators=(",", ":"))}' for name in sorted(behaviours)]
    return f'{{"releases":{json.dumps(releases)},"behaviours":{{\n' + ",\n".join(lines) + "\n}}\n"


def read() -> dict[str, CellResult]:
    """Each framework's cell, with little but its outcomes."""
    data = json.loads(PATH.read_text(encoding="utf-8"))
    cells = {
        name: CellResult(id=f"{name}_cpu", framework=name, device="cpu", status=Status.PASSED, framework_version=each)
        for name, each in data["releases"].items()
    }
    for name, about in data["behaviours"].items():
        for framework, modes in about["runs"].items():
            for mode, verdicts in modes.items():
                for verdict, places in verdicts.items():
                    outcome, kind, cause = [*verdict.split(" "), "", ""][:3]
                    cells[framework].cases.extend(
                        CaseResult(
                            id=name + about["parameters"][place],
                            mode=mode,
                            outcome=Outcome(outcome),
                            topic=about["topic"],
                            summary=about["summary"],
                            kind=Kind(kind) if kind else None,
                            cause=cause or None,
                        )
                        for place in places
                    )
    return cells
