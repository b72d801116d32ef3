"""One nox session for each cell. `nox -l` imports no more than this package."""

from __future__ import annotations

import sys
from pathlib import Path

import nox

from hookmatrix.errors import UsageError
from hookmatrix.sessions.invocation import Invocation, return_to_users_folder
from hookmatrix.sessions.listing import Listed, list_cells


def register(cache: Path) -> None:
    """Register the cells' sessions and `report`. The listing is kept in the folder `cache`."""
    return_to_users_folder()
    try:
        cells = list_cells(cache)
    except UsageError as error:
        print(f"hookmatrix: {error}", file=sys.stderr)
        raise SystemExit(error.exit_code) from None
    invocation = Invocation.of_this_run()
    for cell in cells:
        _register_cell(cell, invocation)

    @nox.session(python=False, default=False)
    def report(session: nox.Session) -> None:
        """Merge every result in the output folder, from whichever run."""
        from hookmatrix.sessions.bodies import merge_folder

        merge_folder(session)


def _register_cell(cell: Listed, invocation: Invocation) -> None:
    def body(session: nox.Session) -> None:
        from hookmatrix.sessions.bodies import run_cell

        run_cell(session, cell.id, invocation)

    body.__doc__ = cell.description
    nox.session(name=cell.id, python=False, tags=[cell.framework, cell.device], allow_parallel=True)(body)
