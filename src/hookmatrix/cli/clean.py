"""`hookmatrix clean`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator

from rich.filesize import decimal

from hookmatrix.engines.housekeeping import housekeepers
from hookmatrix.engines.leftover import Leftover
from hookmatrix.errors import CellError, ExitCode
from hookmatrix.matrix import load_cells
from hookmatrix.reports.terminal import for_terminal
from hookmatrix.settings import Settings


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    freed = 0
    code = ExitCode.OK
    for leftover in _leftovers(options, settings):
        try:
            if not options.dry_run:
                leftover.remove()
        except (CellError, OSError) as error:
            print(for_terminal(f"could not remove {leftover.description}: {error}"), file=sys.stderr)
            code = ExitCode.COULD_NOT_RUN
            continue
        freed += leftover.size
        print(f"{'would remove' if options.dry_run else 'removed'} {leftover.description} ({decimal(leftover.size)})")
    print(f"{'Would free' if options.dry_run else 'Freed'} {decimal(freed)}.")
    return code


def _leftovers(options: argparse.Namespace, settings: Settings) -> Iterator[Leftover]:
    keep = [] if options.all or options.keep_images else load_cells(settings)
    for housekeeper in housekeepers(settings):
        yield from housekeeper.abandoned()
        if not options.keep_images:
            yield from housekeeper.outdated(keep)
