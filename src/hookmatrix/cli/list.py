"""`hookmatrix list`."""

from __future__ import annotations

import argparse
import dataclasses
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from packaging.requirements import Requirement

from hookmatrix.engines.containers.recipe import Recipe
from hookmatrix.errors import ExitCode, UsageError, suggest
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.cell import Cell
from hookmatrix.matrix.selection import Choice, Chosen, select
from hookmatrix.payload.libraries import library_pins
from hookmatrix.payload.requirements import name_in
from hookmatrix.run.options import RunOptions
from hookmatrix.run.requests import planned_terms
from hookmatrix.settings import Settings
from hookmatrix.system.platforms import Platform
from hookmatrix_cell.protocol.stack import DEVICES

MOST_JOBS = 256
"""GitHub's limit for one job matrix."""


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    cells = load_cells(settings)
    plan = select(cells, options.cells)
    if options.devices is not None:
        plan = _on_devices(plan, re.findall(r"[^\s,]+", options.devices.lower()), cells)
    asked = RunOptions(settings=settings, pytest_args=tuple(options.pytest_args))
    if options.github:
        # Each job takes its engine from the matrix.
        asked = dataclasses.replace(asked, settings=dataclasses.replace(settings, engine="auto"))
        jobs = [job for choice in plan for job in _jobs(choice, asked)]
        if len(jobs) > MOST_JOBS:
            raise UsageError(
                f"the plan has {len(jobs)} jobs and GitHub allows {MOST_JOBS}; choose fewer cells or shards"
            )
        print(json.dumps({"include": jobs}, separators=(",", ":")))
    elif options.json:
        print(json.dumps([_describe(choice, asked) for choice in plan], indent=2))
    else:
        width = max(len(choice.cell.id) for choice in plan)
        print("\n".join(f"{choice.cell.id:{width}}  {choice.cell.description}" for choice in plan))
    return ExitCode.OK


def _on_devices(plan: Sequence[Choice], devices: Sequence[str], cells: Sequence[Cell]) -> list[Choice]:
    known = dict.fromkeys([*DEVICES, *(cell.device for cell in cells)])
    for device in devices:
        if device not in known:
            raise UsageError(f'--devices: unknown device "{device}"; {suggest(device, known)}')
    for choice in plan:
        if choice.cell.device not in devices and choice.chosen is not Chosen.DEFAULT:
            raise UsageError(
                f"{choice.cell.id} was selected, but {choice.cell.device} is not among --devices; add it "
                "(on GitHub, to the variable HOOKMATRIX_HARDWARE, which a pull request from a fork cannot use)"
            )
    kept = [choice for choice in plan if choice.cell.device in devices]
    if kept:
        return kept
    raise UsageError("the plan is empty: no selected cell is on one of --devices; select others or add a device")


def _describe(choice: Choice, asked: RunOptions) -> dict[str, Any]:
    fields = ("id", "framework", "device", "version", "python", "experimental", "runner")
    described = {name: getattr(choice.cell, name) for name in fields}
    described |= {"chosen": choice.chosen.value, "terms": planned_terms(choice.cell, asked)}
    if asked.settings.suite:
        described["suite_was_given"] = True
    return described


def _jobs(choice: Choice, asked: RunOptions) -> Iterator[dict[str, Any]]:
    cell, settings = choice.cell, asked.settings
    linux = [Platform.parse(name) for name in cell.platforms if name.startswith("linux/")]
    platform = settings.platform or next(iter(linux), Platform("linux", "amd64"))
    cell = cell.filled(arch=platform.machine)
    if not cell.runner:
        raise UsageError(f'{cell.id} has no runner labels; set "runner" in the matrix, such as [ubuntu-latest]')
    # The framework and its plug-ins: the packages that the matrix pins to the cell's version.
    pinned = [Requirement(text).name for text in cell.packages if f"=={cell.version}" in text.replace(" ", "")]
    # A result records the cell before {arch} is filled in, so the terms must come from that one.
    described = _describe(choice, asked) | {"runner": cell.runner}
    for index in range(1, cell.shards + 1):
        yield described | {
            "name": cell.id if cell.shards == 1 else f"{cell.id}.{index}-of-{cell.shards}",
            "shard": "" if cell.shards == 1 else f"{index}/{cell.shards}",
            "engine": cell.runner_engine,
            "platform": str(platform),
            "container": _container(cell, platform, settings) if cell.runner_engine == "host" else "",
            "packages": " ".join(dict.fromkeys(pinned)),
            "libraries": " ".join(map(name_in, library_pins(cell.framework))) if cell.libraries else "",
            "may_fail": cell.experimental and choice.chosen is not Chosen.NAME,
        }


def _container(cell: Cell, platform: Platform, settings: Settings) -> str:
    """Empty if there is no image to name: the runner's pod is then the vendor's image already."""
    return cell.image or (Recipe.of(cell, platform).image(settings.registry) if settings.registry else "")
