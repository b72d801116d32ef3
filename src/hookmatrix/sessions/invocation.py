"""What the user asked of nox. nox does not tell a session, and a child of `nox -j` sees only its own name."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import nox.manifest

from hookmatrix.matrix.cell import Cell
from hookmatrix.matrix.selection import Choice, Chosen
from hookmatrix.run.identity import RunId

_VARIABLE = "_HOOKMATRIX_NOX"


@dataclass(frozen=True, kw_only=True)
class Invocation:
    run: RunId
    names: list[str] | None
    tags: list[str] | None
    keywords: str | None
    jobs: str
    only_lists: bool = False
    parent: int | None = None
    """In a child of `nox -j`, the process that started it."""

    @classmethod
    def of_this_run(cls) -> Invocation:
        """The first process reads its command line, and hands that down to its children."""
        if "--parallel-worker" in sys.argv and _VARIABLE in os.environ:
            parent, began, token, arguments = json.loads(os.environ[_VARIABLE])
            return cls.parse(arguments, RunId(began, token), parent)
        run = RunId.new()
        os.environ[_VARIABLE] = json.dumps([os.getpid(), run.began, run.token, sys.argv[1:]])
        return cls.parse(sys.argv[1:], run)

    @classmethod
    def parse(cls, arguments: Sequence[str], run: RunId, parent: int | None = None) -> Invocation:
        parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
        parser.add_argument("-s", "-e", "--sessions", "--session", dest="names", nargs="*")
        parser.add_argument("-t", "--tags", nargs="*")
        parser.add_argument("-k", "--keywords")
        parser.add_argument("-j", "--parallel", dest="jobs", default=os.environ.get("NOX_PARALLEL") or "1")
        # These take no value, and can stand joined to one of the above, as in -xs.
        parser.add_argument("-l", "--list", "--list-sessions", "-h", "--help", dest="only_lists", action="store_true")
        parser.add_argument("--usage", nargs="*")
        for switch in ("-x", "-r", "-R", "-v", "-N", "-ts"):
            parser.add_argument(switch, action="store_true")
        if "--" in arguments:
            arguments = arguments[: arguments.index("--")]
        given = parser.parse_known_args(arguments)[0]
        if given.names is None and os.environ.get("NOXSESSION"):
            given.names = os.environ["NOXSESSION"].split(",")
        return cls(
            run=run,
            names=given.names,
            tags=given.tags,
            keywords=given.keywords,
            jobs=given.jobs,
            only_lists=given.only_lists or given.usage is not None,
            parent=parent,
        )

    @property
    def starts_a_run(self) -> bool:
        """Whether this is the first process of a nox that will run sessions."""
        # A shell's completion imports the noxfile too, and so may any other program.
        program = Path(sys.argv[0])
        is_nox = "nox" in (program.name, program.parent.name) and "_ARGCOMPLETE" not in os.environ
        return is_nox and self.parent is None and not self.only_lists

    @property
    def starts_children(self) -> bool:
        return self.parent is None and self.jobs != "1"

    def names_only(self, sessions: Collection[str]) -> bool:
        """Whether the user named sessions, and none but these."""
        if not self.names or self.tags is not None or self.keywords:
            return False
        return all(name.partition("(")[0] in sessions for name in self.names)

    def is_only_for(self, others: Mapping[str, Sequence[str]], cells: Sequence[Cell] | None) -> bool:
        """Whether the user chose some of these other sessions, given with their tags, and no cell."""
        if self.tags is None and not self.keywords:
            return self.names_only(others)
        if cells is None or any(map(self.selects, cells)):
            return False
        return any(self.selects_session(name, tags) for name, tags in others.items())

    def selects(self, cell: Cell) -> bool:
        return self.selects_session(cell.id, [cell.framework, cell.device])

    def selects_session(self, name: str, tags: Sequence[str]) -> bool:
        """A copy of nox's rules, which a test holds against nox itself."""
        if self.tags is None and not self.keywords:
            return self.names is None or name in self.names
        if self.tags is not None and not set(self.tags).intersection(tags):
            return False
        return not self.keywords or bool(nox.manifest.keyword_match(self.keywords, [name, *tags]))

    def plan(self, cells: Sequence[Cell], running: str) -> list[Choice]:
        """The cells of the whole run. The one that is `running` is among them, however nox came to it."""
        return [Choice(cell, self._chosen(cell)) for cell in cells if self.selects(cell) or cell.id == running]

    def _chosen(self, cell: Cell) -> Chosen:
        words = re.findall(r"\w+", self.keywords or "")
        if cell.id in (*(self.names or ()), *words) or not self.selects(cell):
            return Chosen.NAME
        if cell.device in (*(self.tags or ()), *words):
            return Chosen.DEVICE
        return Chosen.DEFAULT


@contextlib.contextmanager
def in_users_folder() -> Iterator[None]:
    """nox works in the noxfile's folder. The user's paths start from the folder in which they called scripts/nox."""
    earlier = Path.cwd()
    os.chdir(os.environ.get("_HOOKMATRIX_FOLDER", "."))
    try:
        yield
    finally:
        os.chdir(earlier)
