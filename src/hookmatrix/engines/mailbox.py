"""The host's way to tell a running cell something: an empty file in the folder of its payload."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from hookmatrix.system.cancellation import in_background


class Mailbox:
    def __init__(self) -> None:
        self._create_file: Callable[[str], object] | None = None
        self._posted: set[str] = set()

    @contextlib.contextmanager
    def open(self, create_file: Callable[[str], object]) -> Iterator[None]:
        """For the engine, while the cell runs."""
        self._posted = set()
        self._create_file = create_file
        try:
            yield
        finally:
            self._create_file = None

    def post(self, name: str) -> None:
        """Do nothing if the cell is not running or has that file. It never waits for the engine."""
        create_file = self._create_file
        if create_file is None or name in self._posted:
            return
        self._posted.add(name)
        # An error is dropped: the cell may just have ended, and does not depend on the message.
        in_background(lambda: create_file(name))
