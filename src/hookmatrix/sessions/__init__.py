"""One nox session for each cell. What a session needs in order to run is imported when it runs."""

from __future__ import annotations

import sys

import nox
import nox.registry

from hookmatrix.errors import UsageError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.cell import Cell
from hookmatrix.sessions.invocation import Invocation, in_users_folder
from hookmatrix.settings import Settings
from hookmatrix.system.redaction import redact


def register() -> None:
    """Register the cells' sessions and `report`. Call this after the noxfile's own sessions."""
    invocation = Invocation.of_this_run()
    try:
        with in_users_folder():
            cells = load_cells(Settings.read())
    except UsageError as error:
        # A mistake in the matrix need not stop `nox -s lint`. Any other selection may have been meant for a cell.
        if not invocation.names_only(nox.registry.get()):
            print(f"hookmatrix: {redact(str(error))}", file=sys.stderr)
            raise SystemExit(error.exit_code) from None
        cells = []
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


def _register_cell(cell: Cell, invocation: Invocation) -> None:
    def body(session: nox.Session) -> None:
        from hookmatrix.sessions.bodies import run_cell

        run_cell(session, cell.id, invocation)

    body.__doc__ = cell.description
    nox.session(name=cell.id, python=False, tags=[cell.framework, cell.device], allow_parallel=True)(body)
