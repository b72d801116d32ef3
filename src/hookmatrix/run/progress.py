"""Long work as it goes: a live board on a terminal, plain lines in a log."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from rich.live import Live
from rich.spinner import Spinner
from rich.table import Column, Table

from hookmatrix.reports import wording
from hookmatrix.reports.terminal import console, for_terminal
from hookmatrix.system.task import Progress

_HEARTBEAT_SECONDS = 20


def say(text: str) -> None:
    """A line about the whole run."""
    console(stderr=True).print(for_terminal(text), soft_wrap=True)


class _Board:
    def __init__(self) -> None:
        self.screen = console(stderr=True)
        self.doing: dict[str, tuple[str, str, float]] = {}
        self.spinner = Spinner("line")

    def announce(self, cell: str, text: str) -> None:
        # A terminal or a reader that has gone must not cost the results. On a broken pipe, rich exits.
        with contextlib.suppress(OSError, SystemExit):
            self.screen.print(for_terminal(f"[{cell}] {text}"), soft_wrap=True)

    def show(self, cell: str, phase: str, detail: str) -> None:
        earlier = self.doing.get(cell)
        self.doing[cell] = (phase, detail, earlier[2] if earlier and earlier[0] == phase else time.monotonic())

    def finish(self, cell: str) -> None:
        self.doing.pop(cell, None)

    def rows(self) -> Iterator[tuple[str, str, str]]:
        for cell, (phase, detail, since) in tuple(self.doing.items()):
            yield cell, f"{phase} {wording.duration(time.monotonic() - since)}", for_terminal(detail.strip())[:200]

    def table(self) -> Table:
        detail = Column(no_wrap=True, ratio=1, style="dim")
        table = Table.grid(
            Column(), Column(no_wrap=True, style="bold"), Column(no_wrap=True), detail, padding=(0, 1), expand=True
        )
        for row in self.rows():
            table.add_row(self.spinner, *(for_terminal(text).replace("\n", " ") for text in row))
        return table

    def beat(self, stop: threading.Event) -> None:
        while not stop.wait(_HEARTBEAT_SECONDS):
            for cell, phase, detail in self.rows():
                self.announce(cell, f"{phase}: {detail}" if detail else phase)


@contextlib.contextmanager
def progress(*, live: bool = True) -> Iterator[Progress]:
    board = _Board()
    if live and sys.stderr.isatty():
        with Live(console=board.screen, get_renderable=board.table, transient=True, redirect_stdout=False):
            yield board
        return
    stop = threading.Event()
    threading.Thread(target=board.beat, args=[stop], daemon=True).start()
    try:
        yield board
    finally:
        stop.set()
