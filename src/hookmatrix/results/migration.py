"""Bring the results of earlier releases up to date. No other module knows what those releases left out."""

from __future__ import annotations

import dataclasses

from hookmatrix.results.model import CellResult

_NOT_RECORDED = "not recorded"


def migrated(cell: CellResult) -> CellResult:
    """The cell with the evidence that the first release had no fields for. No stored value changes."""
    has_later_fields = cell.harness or cell.computed_on or cell.collected_total is not None
    if cell.definition is None or has_later_fields:
        return cell

    built_by_us = cell.engine == "venv" or f"hookmatrix-{cell.framework}_{cell.device}" in (cell.image or "")
    definition = dataclasses.replace(cell.definition, ready_made=not built_by_us)
    # No harness has this hash, so the result is stale wherever it is held against one.
    cell = dataclasses.replace(cell, definition=definition, harness=_NOT_RECORDED)
    if cell.framework_version:
        # The version came from the preflight, which passed only on the cell's own device.
        cell = dataclasses.replace(cell, computed_on=cell.device)
    if cell.collected:
        # The shards are taken to be of one size. Joining them gives the true total.
        shard_count = int((cell.shard or "1/1").split("/")[1])
        cell = dataclasses.replace(cell, collected_total=len(cell.collected) * shard_count)
    if cell.installs:
        # Any of them may have been a build of the framework.
        cell = dataclasses.replace(cell, installed={install.spec: [cell.framework] for install in cell.installs})
    return cell
