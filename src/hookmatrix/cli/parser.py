"""The command line's grammar."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hookmatrix.errors import suggest
from hookmatrix.settings import SWITCHES, Settings, flag
from hookmatrix.system.redaction import redact
from hookmatrix_cell.protocol.hunt import DEFAULT_MINUTES

_TAKE_PYTEST_ARGS = ("list", "run", "hunt", "repro", "shell")
_MOST_MINUTES = 100_000
_EPILOG = """\
Each setting is also HOOKMATRIX_<NAME> in the environment.
Exit codes: 0 all as expected, 1 an unexpected outcome, 2 bad usage or input, 3 a cell could not run, 130 interrupted.
"""
_WATCH_EPILOG = """\
The report goes to standard error.
Exit codes: 0 no finding, 1 a finding, 2 bad usage, 3 the program failed, registered no hook or could not be watched.
"""


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    arguments = list(arguments)
    if arguments[:1] == ["watch"]:
        return _parse_watch(arguments)
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    parser, commands = build_parser()
    options, rest = parser.parse_known_args(arguments[:cut])
    command = commands[options.command]
    if options.command == "watch":
        command.error("this command takes no settings; put `watch` first")
    listed = vars(options).get("cells", vars(options).get("words"))
    if unknown := [word for word in rest if word.startswith("-") or listed is None]:
        flags = [name for action in command._actions for name in action.option_strings if name.startswith("--")]
        hint = suggest(unknown[0].partition("=")[0], flags)
        for_pytest = "; arguments for pytest go after --" if options.command in _TAKE_PYTEST_ARGS else ""
        command.error(f"unknown argument {redact(unknown[0])}" + (f"; {hint}" if hint.endswith("?") else for_pytest))
    if listed is not None:  # argparse stops taking cells or words at the first flag
        listed += rest
    options.pytest_args = arguments[cut + 1 :]
    if options.pytest_args and options.command not in _TAKE_PYTEST_ARGS:
        command.error("this command runs no tests, so nothing can follow --")
    return options


def _parse_watch(arguments: list[str]) -> argparse.Namespace:
    """All that follows the script or the module is the program's, whatever it looks like."""
    cut = 1
    while cut < len(arguments) and arguments[cut].startswith("-") and not arguments[cut].startswith("-m"):
        if arguments[cut] == "--":
            del arguments[cut]
            break
        cut += 2 if arguments[cut] in ("--python", "--json") else 1
    command = build_parser()[1]["watch"]
    options = command.parse_args(arguments[1:cut], argparse.Namespace(command="watch", program=arguments[cut:]))
    if options.program in ([], ["-m"]):
        command.error("give a script, or -m and a module")
    return options


def build_parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    shared: dict[str, Any] = {
        "epilog": _EPILOG,
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }
    parser = argparse.ArgumentParser("hookmatrix", description="Test frameworks' hooks across devices.", **shared)
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    _add_settings(parser, hidden=True)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, cells: bool = False) -> argparse.ArgumentParser:
        added = subparsers.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", **shared)
        if cells:
            added.add_argument("cells", nargs="*", metavar="CELL", help="names or globs (default: every cell)")
        return added

    listing = command(
        "list", "list the matrix's cells, or plan a run; what follows -- is planned for pytest", cells=True
    )
    form = listing.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="as a JSON list")
    form.add_argument("--github", action="store_true", help="as the job matrix of a GitHub workflow")
    listing.add_argument("--devices", metavar="LIST", help="only the cells on these devices, such as cpu,cuda")

    run = command("run", "run cells and merge their results; what follows -- goes to pytest", cells=True)
    hunt = command("hunt", "look for new differences in hooks with generated programs", cells=True)
    hunt.add_argument(
        "--minutes",
        type=_minutes,
        default=DEFAULT_MINUTES,
        metavar="N",
        help=f"the time for each cell, shared among its modes (default: {DEFAULT_MINUTES:g})",
    )
    for runner in (run, hunt):
        runner.add_argument(
            "-j", "--jobs", type=_count, metavar="N", help="cells at once (default: by cores and memory)"
        )
        runner.add_argument("--dry-run", action="store_true", help="print the equivalent commands and run nothing")

    build = command("build", "make cells' images or environments, which needs no device", cells=True)
    build.add_argument("--push", action="store_true", help="push each image that the registry lacks")

    merge = command("merge", "merge results and JUnit files into one report in --out")
    merge.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="files, folders or zip archives")
    merge.add_argument("--plan", type=Path, metavar="FILE", help="the output of `list`; its cells must all be there")

    results: dict[str, Any] = {"type": Path, "help": "a results file, a folder or a zip archive"}
    repro = command("repro", "run what failed again, in the same environment; what follows -- goes to pytest")
    repro.add_argument("results", metavar="RESULTS", **results)
    repro.add_argument("--cell", help="only this cell")
    repro.add_argument("--case", help="only this case, as ID or ID@MODE, whether or not it failed")
    repro.add_argument("--shell", action="store_true", help="open a terminal there, with the pytest command ready")
    repro.add_argument("--trust", action="store_true", help="use the images, packages and variables that RESULTS names")
    repro.add_argument("--on-cpu", action="store_true", help="use the framework's CPU cell, which is not the same test")

    shell = command("shell", "open a terminal in a cell, with the pytest command ready")
    shell.add_argument("cell", metavar="CELL")

    diff = command("diff", "compare two results; exit 1 on a regression or a vanished case")
    diff.add_argument("old", metavar="OLD", **results)
    diff.add_argument("new", metavar="NEW", **results)
    history = command("history", "show in which releases each difference holds")
    history.add_argument("results", nargs="+", metavar="RESULTS", **results)
    lookup = command("lookup", "look up what is known of the frameworks' hooks; exit 1 if nothing matches")
    lookup.add_argument("words", nargs="*", metavar="WORD", help="such as: FSDP hook not called (default: all causes)")
    lookup.add_argument("--framework", metavar="NAME", help="only this framework")
    lookup.add_argument("--version", dest="release", metavar="VERSION", help="only what holds in this release")
    lookup.add_argument("--format", choices=("text", "markdown", "json", "html"), default="text")
    for comparing in (diff, history):
        comparing.add_argument("--format", choices=("text", "markdown", "json"), default="text")

    explain = command("explain", "print a Markdown bug report for one case; it posts nothing")
    explain.add_argument("results", metavar="RESULTS", **results)
    explain.add_argument("--cell", required=True, help="the cell in which the case ran")
    explain.add_argument("--case", required=True, metavar="ID@MODE", help="the case; ID alone if it ran in one mode")
    explain.add_argument(
        "--python", dest="interpreter", metavar="FILE", help="add what the framework's environment tool prints there"
    )

    propose = command("propose", "write expectation files, for review, from a run's unexpected outcomes")
    propose.add_argument("results", metavar="RESULTS", **results)

    command("doctor", "show the engine, cards, disk and mirrors, and which cells can run")
    clean = command("clean", "remove what dead runs left, and outdated images, environments and caches")
    clean.add_argument("--dry-run", action="store_true", help="list them and remove nothing")
    extent = clean.add_mutually_exclusive_group()
    extent.add_argument("--all", action="store_true", help="also remove those that the matrix still uses")
    extent.add_argument("--keep-images", action="store_true", help="remove only what dead runs left")

    init = command("init", "write a matrix and a GitHub workflow for this repository, or add to its matrix")
    init.add_argument("--tool", metavar="OWNER/REPO@REF", help="where on GitHub the workflow gets hookmatrix")
    init.add_argument("--frameworks", metavar="LIST", help="only these frameworks, such as torch,paddle")
    init.add_argument("--devices", metavar="LIST", help="only these devices, such as cpu,cuda")
    init.add_argument("--no-workflow", action="store_true", help="write only the matrix")

    for added in subparsers.choices.values():
        _add_settings(added, hidden=False)

    # It runs no cell, so it takes no settings.
    watch = command("watch", "run your program unchanged, and report what happened to its hooks")
    watch.usage = "%(prog)s [--python FILE] [--json FILE] (SCRIPT | -m MODULE) [ARGS...]"
    watch.epilog = _WATCH_EPILOG
    watch.add_argument("--python", dest="interpreter", default="python", metavar="FILE", help="(default: python)")
    watch.add_argument("--json", type=Path, metavar="FILE", help="also write the report to this file")
    return parser, dict(subparsers.choices)


def _add_settings(parser: argparse.ArgumentParser, *, hidden: bool) -> None:
    group = parser.add_argument_group("settings")
    for field in dataclasses.fields(Settings):
        form: dict[str, Any] = {"metavar": field.metadata["metavar"]}
        if field.metadata["repeat"]:
            form["action"] = "append"
        if field.name in SWITCHES:
            form = {"action": "store_const", "const": "true"}
        text = argparse.SUPPRESS if hidden else field.metadata["help"]
        group.add_argument(flag(field.name), default=argparse.SUPPRESS, help=text, **form)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'"{text}" is not a number of cells; give 1 or more')
    return int(text)


def _minutes(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= _MOST_MINUTES:
            return float(text)
    raise argparse.ArgumentTypeError(f'"{text}" is not a time to hunt; give more than 0 and at most {_MOST_MINUTES}')


class _Version(argparse.Action):
    def __call__(self, *_: Any, **__: Any) -> None:
        import importlib.metadata  # slow to import

        print(f"hookmatrix {importlib.metadata.version('hookmatrix')}")
        sys.exit()
