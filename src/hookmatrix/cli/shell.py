"""`hookmatrix shell`."""

from __future__ import annotations

import argparse

from hookmatrix.errors import UsageError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.selection import select
from hookmatrix.run.interactive import open_terminal
from hookmatrix.run.options import RunOptions
from hookmatrix.settings import Settings


def run(options: argparse.Namespace, settings: Settings) -> int:
    chosen = [choice.cell for choice in select(load_cells(settings), [options.cell])]
    if len(chosen) > 1:
        raise UsageError(f"a shell opens in one cell; choose from {', '.join(cell.id for cell in chosen)}")
    return open_terminal(chosen[0], RunOptions(settings=settings, pytest_args=tuple(options.pytest_args)), shell=True)
