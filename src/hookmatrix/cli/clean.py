"""`hookmatrix clean`."""

from __future__ import annotations

import argparse
import itertools
import sys

from rich.filesize import decimal

from hookmatrix import engines
from hookmatrix.errors import CellError, ExitCode
from hookmatrix.matrix import load_cells
from hookmatrix.settings import Settings


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    keep = [] if options.all or options.keep_images else load_cells(settings)
    freed, code = 0, ExitCode.OK
    for engine in engines.all_in_use(settings):
        for leftover in itertools.chain(engine.abandoned(), () if options.keep_images else engine.outdated(keep)):
            try:
                if not options.dry_run:
                    leftover.remove()
            except (CellError, OSError) as error:
                print(f"could not remove {leftover.description}: {error}", file=sys.stderr)
                code = ExitCode.COULD_NOT_RUN
                continue
            freed += leftover.size
            print(
                f"{'would remove' if options.dry_run else 'removed'} {leftover.description} ({decimal(leftover.size)})"
            )
    print(f"{'Would free' if options.dry_run else 'Freed'} {decimal(freed)}.")
    return code
