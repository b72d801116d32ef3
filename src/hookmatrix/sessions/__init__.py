"""One nox session for each cell. What a session needs in order to run is imported when it runs."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

import nox
import nox.registry

from hookmatrix.errors import HookmatrixError, UsageError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.cell import Cell
from hookmatrix.sessions.invocation import Invocation, in_users_folder
from hookmatrix.settings import Settings, output_folder
from hookmatrix.system.redaction import redact


def register() -> None:
    """Register the cells' sessions and `report`. Call this after the noxfile's own sessions."""
    invocation = Invocation.of_this_run()
    others = {name: list(session.tags) for name, session in nox.registry.get().items()}
    others["report"] = []
    try:
        with in_users_folder():
            cells = load_cells(Settings.read())
    except UsageError as error:
        # A mistake in the matrix need not stop `nox -s lint`. Any other selection may have been meant for a cell.
        if not invocation.names_only(nox.registry.get()):
            _open_output_folder(invocation, None, others)
            _exit_with(error)
        cells = []
    _open_output_folder(invocation, cells, others)
    for cell in cells:
        _register_cell(cell, invocation)

    @nox.session(python=False, default=False)
    def report(session: nox.Session) -> None:
        """Merge every result in the output folder, from whichever run."""
        from hookmatrix.sessions.bodies import merge_folder

        merge_folder(session)

    if invocation.starts_children:
        from hookmatrix.sessions.parallel import look_after_children

        look_after_children(invocation.run)


def _open_output_folder(invocation: Invocation, cells: list[Cell] | None, others: Mapping[str, Sequence[str]]) -> None:
    """If cells are to run, see to it that no earlier pass is taken for theirs. `cells` is None for a bad matrix."""
    if not invocation.starts_a_run or invocation.is_only_for(others, cells):
        return
    with in_users_folder():
        out = output_folder({})
    if out is None or not out.is_dir():
        return

    from hookmatrix.results.model import CellResult
    from hookmatrix.run.opening import withdraw_passes

    def is_asked(result: CellResult) -> bool:
        in_matrix = cells is None or any(cell.id == result.id for cell in cells)
        return (
            in_matrix
            and not result.is_hunt
            and invocation.selects_session(result.id, [result.framework, result.device])
        )

    try:
        with in_users_folder():
            withdraw_passes(out, is_asked)
    except HookmatrixError as error:
        _exit_with(error)


def _exit_with(error: HookmatrixError) -> NoReturn:
    print(f"hookmatrix: {redact(str(error))}", file=sys.stderr)
    raise SystemExit(error.exit_code) from None


def _register_cell(cell: Cell, invocation: Invocation) -> None:
    def body(session: nox.Session) -> None:
        from hookmatrix.sessions.bodies import run_cell

        run_cell(session, cell.id, invocation)

    body.__doc__ = cell.description
    nox.session(name=cell.id, python=False, tags=[cell.framework, cell.device], allow_parallel=True)(body)
