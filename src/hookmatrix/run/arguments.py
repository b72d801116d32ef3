"""Refuse settings and pytest arguments that contradict the cell."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from hookmatrix.errors import UsageError, suggest
from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.suite import Suite
from hookmatrix.settings import Settings, flag
from hookmatrix.system.files import portable
from hookmatrix_cell.frameworks import FRAMEWORKS, full_spec
from hookmatrix_cell.protocol.stack import DEVICES

_SELECTING_OPTIONS = re.compile(r"-[km].*|-[vq]+|--quick|--(mode|shuffle|deselect|tb|rank-timeout)(=.*)?")
_STACK_OPTIONS = ("--device-type", "--setup", "--adapter", "--extra-mode", "--mode-options", "--slow-mode")


def check_arguments(arguments: Sequence[str], cell: Cell, suite: Suite) -> None:
    options = list(_options(arguments, suite))
    if not options:
        return
    ours = suite.uses_hook_plugin
    modes = cell.modes or cell.known_modes
    for option, value in options:
        # Another suite may define these options itself, with values that mean nothing to us.
        kind = value.lower().partition(":")[0]
        if option == "--device" and kind != cell.device and (ours or kind in DEVICES):
            raise UsageError(f"--device={value} contradicts {cell.id}; leave it out, and run a cell of that device")
        if option == "--framework" and kind != cell.framework and (ours or kind in FRAMEWORKS):
            raise UsageError(f"--framework={value} contradicts {cell.id}; leave it out, and run that framework's cell")
        if ours and option in _STACK_OPTIONS and f"{option}={value}" not in cell.stack.options():
            raise UsageError(f"{option}={value} contradicts {cell.id}; leave it out, and set it in the matrix file")
        if option == "--mode" and ours and (cause := full_spec(cell.framework).why_absent(value, cell.stack)):
            raise UsageError(f"--mode: {cause}")
        if option == "--mode" and ours and modes and value not in modes:
            raise UsageError(f'--mode: {cell.id} runs no mode "{value}"; {suggest(value, modes)}')


def check_switches(settings: Settings, cell: Cell, suite: Suite) -> None:
    if settings.watch and suite.builtin:
        raise UsageError(f"--watch is for your own tests, and {cell.id} runs the hook suite; name them with --suite")
    for name in ("quick", "libraries"):
        if getattr(settings, name) and not suite.builtin:
            raise UsageError(
                f"{flag(name)} is for the hook suite, and {cell.id} runs {portable(suite.folder)}; "
                f"leave out either {flag(name)}, or --suite and the matrix's `suite`"
            )


def only_select_cases(arguments: Sequence[str]) -> bool:
    """Whether the arguments mean the same to several workers. -x and --junitxml, for example, do not."""
    options = [argument for argument in arguments if argument.startswith(("-", "@"))]
    return all(map(_SELECTING_OPTIONS.fullmatch, options))


def _options(arguments: Sequence[str], suite: Suite) -> Iterator[tuple[str, str]]:
    """The long options, each with the word that would be its value."""
    words: list[str] = []
    for argument in arguments:
        # pytest reads further arguments from @FILE, one a line.
        file = suite.files.get(argument.removeprefix("@")) if argument.startswith("@") else None
        words += file.read_text(errors="replace").splitlines() if file else [argument]
    # -o addopts=... holds further arguments too.
    words += [part for word in words for part in word.partition("addopts=")[2].split()]
    for word, following in itertools.zip_longest(words, words[1:], fillvalue=""):
        option, equals, value = word.partition("=")
        if option.startswith("--"):
            yield option, value if equals else following
