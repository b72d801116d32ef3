"""Find out which folder and which cells a run is for, even if its command line will be refused."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import fnmatch
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from hookmatrix.errors import UsageError
from hookmatrix.settings import SWITCHES, Settings, flag, output_folder

_COMMANDS = ("run", "hunt")
_RUN_NOTHING = {"-h", "--help", "--version", "--dry-run"}


def open_output_folder(arguments: Sequence[str]) -> None:
    """For `run` and `hunt`, see to it that no earlier pass in the folder is taken for theirs."""
    if "--" in arguments:
        arguments = arguments[: arguments.index("--")]
    flags, words = _read_leniently(arguments)
    if not words or words[0] not in _COMMANDS or _RUN_NOTHING.intersection(arguments):
        return
    out = output_folder(flags)
    if out is None or not out.is_dir():
        return

    from hookmatrix.run.opening import withdraw_passes  # slow to import

    hunts = words[0] == "hunt"
    patterns = _cell_patterns(words[1:], flags)
    withdraw_passes(
        out, lambda cell: cell.is_hunt == hunts and any(fnmatch.fnmatchcase(cell.cell_id, each) for each in patterns)
    )


def _read_leniently(arguments: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """The settings' flags, and the words that are neither a flag nor a flag's value."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for field in dataclasses.fields(Settings):
        parser.add_argument(flag(field.name), nargs="?")
    parser.add_argument("-j", "--jobs", "--minutes", nargs="?")
    # What follows a switch is not its value.
    given, rest = parser.parse_known_args([word for word in arguments if word not in map(flag, SWITCHES)])
    words = []
    for previous, word in itertools.pairwise(["", *rest]):
        # What follows a mistyped flag may be its value.
        may_be_a_value = previous.startswith("-") and "=" not in previous and word not in _COMMANDS
        if not word.startswith("-") and not may_be_a_value:
            words.append(word)
    return vars(given), words


def _cell_patterns(words: Sequence[str], flags: Mapping[str, Any]) -> list[str]:
    from hookmatrix.matrix import load_cells
    from hookmatrix.matrix.cell import normal_name
    from hookmatrix.matrix.selection import select

    with contextlib.suppress(UsageError):
        matrix = load_cells(Settings.read({"matrix": flags["matrix"]}))
        return [choice.cell.id for choice in select(matrix, words)]
    # A run that names no cell is for all of them.
    return [normal_name(word) for word in words] or ["*"]
