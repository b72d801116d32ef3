"""`hookmatrix propose`."""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path

from hookmatrix.errors import ExitCode
from hookmatrix.reports.commands import near
from hookmatrix.reports.terminal import for_terminal
from hookmatrix.results.codec import as_data
from hookmatrix.results.merging import read_results
from hookmatrix.results.proposing import passed_over, propose
from hookmatrix.settings import Settings
from hookmatrix.system.files import replace_files

_MOST_NAMES = 10


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    cells = [as_data(cell) for cell in read_results(options.results).cells]
    # Expectations are source, so HOOKMATRIX_OUT, the folder of results, is not where they belong.
    folder = settings.out if "out" in options else Path("expectations").absolute()
    written = []
    for framework in dict.fromkeys(cell["framework"] for cell in cells if cell["framework"].isidentifier()):
        if text := propose(framework, cells):
            # A folder's files are laid over each other in the order of their names.
            names = (f"{framework}-{number:02}.toml" for number in itertools.count(1))
            taken = max((path.name for path in folder.glob(f"{framework}-[0-9][0-9].toml")), default="")
            name = next(name for name in names if name > taken)
            replace_files(folder, {name: text.encode()})
            written.append(near(folder / name))
    if not written:
        print("Nothing to propose: no case departed in a way that an expectation can record.")
    else:
        print("\n".join(f"wrote {path}" for path in written))
        print(f"Review each entry and give its reason. Then put this in the matrix:\n  expectations: [{near(folder)}]")
    for reason, left in passed_over(cells).items():
        _print_passed_over(reason, left)
    return ExitCode.OK


def _print_passed_over(reason: str, names: list[str]) -> None:
    print(f"Passed over {len(names)}, because {reason}:")
    for name in names[:_MOST_NAMES]:
        print(f"  {for_terminal(name)}")
    if len(names) > _MOST_NAMES:
        print(f"  and {len(names) - _MOST_NAMES} more; see the report")
