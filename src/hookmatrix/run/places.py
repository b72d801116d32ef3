"""Where in the output folder a result goes, so that it erases none that it does not replace.

A cell's folder holds the latest run of its suite. Any other result that must stay is a side result, with a name and a
folder of its own. The caller holds the folder's lock.
"""

from __future__ import annotations

import dataclasses
import glob
import re
from collections.abc import Mapping
from pathlib import Path

from hookmatrix.reports import folder
from hookmatrix.results import stored
from hookmatrix.results.layout import RESULTS
from hookmatrix.results.model import SIDE_MARK, CellResult, Status
from hookmatrix.results.replacing import may_replace
from hookmatrix.system.files import short_hash
from hookmatrix_cell.protocol.job import gist

_FOLDER_NAME = re.compile(r"\w[\w.+~-]*")


def name_for(out: Path, pending: CellResult) -> str:
    """The name under which a run writes this cell. A hunt leaves the cell's own name to the suite."""
    if pending.is_hunt:
        held = stored.read_cell(out / pending.id)
        if held and not held.is_hunt and held.status is not Status.NOT_RUN:
            return _side_name(pending)
    return pending.id


def last_failures(out: Path, cell_id: str) -> dict[str, str]:
    """The `gist` of each failure that the folder holds of a cell's suites, by the case's label."""
    name = glob.escape(cell_id)
    held = [*stored.own_results(out, f"{name}{SIDE_MARK}run-*").values(), *stored.own_results(out, name).values()]
    held.sort(key=lambda result: result.started or "")
    return {case.label: gist(case.reason) for result in held for case in result.unexpected}


def write(out: Path, result: CellResult, log: str, vendor_logs: Mapping[str, bytes]) -> None:
    """Write a cell's files. What lay there is set aside, until a result comes that replaces it."""
    held = stored.read_cell(out / result.id)
    if held and not may_replace(result, held):
        side = dataclasses.replace(held, id=_side_name(dataclasses.replace(held, id=result.id)))
        folder.move_cell(out / result.id, out / side.id, side)
    folder.write_cell(out, result, log, vendor_logs)

    for path, side in stored.own_results(out, f"{glob.escape(result.cell_id)}{SIDE_MARK}*").items():
        is_later = (result.started or "") >= (side.started or "")
        if path.name != result.id and is_later and may_replace(result, side):
            folder.remove_cell(path)


def save_merged_failures(out: Path) -> None:
    """Give a folder of its own to each red result that only the merged file holds, before a run rewrites that."""
    listing = stored.read(out / RESULTS)
    if listing is None:
        return
    for cell in listing.cells:
        is_red = bool(cell.unexpected) or cell.status is Status.ERROR
        # The name comes from a file, and must not lead out of the folder.
        if is_red and cell.id in listing.from_elsewhere and _FOLDER_NAME.fullmatch(cell.id):
            held = stored.read_cell(out / cell.id)
            if held is None or (held.started or "") < (cell.started or ""):
                write(out, cell, "", {})


def _side_name(result: CellResult) -> str:
    kind = "hunt" if result.is_hunt else "run"
    return f"{result.cell_id}{SIDE_MARK}{kind}-{short_hash([result.run, result.started])[:8]}"
