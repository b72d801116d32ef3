"""When one result may take the place of another. A failure goes only once the same thing has run again."""

from __future__ import annotations

from collections.abc import Sequence

from hookmatrix.results.model import CellResult, Status
from hookmatrix_cell.protocol.outcomes import Outcome


def may_replace(new: CellResult, old: CellResult) -> bool:
    """Whether nothing is lost if `new`, a later result of the same cell, takes the place of `old`."""
    if old.status is Status.NOT_RUN or (old.run and old.run == new.run):
        return True
    if old.is_hunt != new.is_hunt:
        return False
    if not _holds_a_failure(old):
        return True
    if _suite_path(old) != _suite_path(new):
        return False
    if (old.watch and not new.watch) or (_libraries(old) and not _libraries(new)):
        return False

    finished = new.status in (Status.PASSED, Status.FAILED)
    same_selection = (old.pytest_args, old.only, old.shard, old.quick) == (
        new.pytest_args,
        new.only,
        new.shard,
        new.quick,
    )
    if old.is_hunt:
        # Another seed tries other programs, and a shorter hunt may stop before it gets to a finding.
        as_long = (new.hunt_minutes or 0) >= (old.hunt_minutes or 0)
        return finished and same_selection and as_long and old.seed == new.seed
    whole = not new.partial and not new.shard and not new.only
    if finished and (whole or same_selection):
        return True
    ran_again = {case.label for case in new.cases if case.outcome is not Outcome.SKIPPED}
    return all(case.label in ran_again for case in old.cases)


def is_hidden_by(merged: Sequence[CellResult], held: CellResult) -> bool:
    """Whether a report of the `merged` results would hide a red one that the output folder holds."""
    # A stale result that has no failure is red only because of some plan.
    if not held.exit_code or (held.stale and not held.unexpected) or not held.started:
        return False
    if not held.framework:
        # Not a cell's own result, so there are only the times to go by.
        times = [cell.started for cell in merged if cell.started]
        return bool(times) and max(times) < held.started

    for cell in merged:
        if cell.cell_id != held.cell_id:
            continue
        if cell.run and cell.run == held.run:
            return False
        if (cell.started or "") > held.started and may_replace(cell, held):
            return False
    return True


def _holds_a_failure(result: CellResult) -> bool:
    # A whole run can also go wrong after every case has passed, for example in a crash at its exit.
    broke_down = result.status is Status.ERROR and bool(result.cases) and not result.partial
    return broke_down or bool(result.unexpected)


def _suite_path(result: CellResult) -> str | None:
    return result.suite.path if result.suite else None


def _libraries(result: CellResult) -> str | None:
    return result.suite.libraries if result.suite else None
