"""One process's log. It is written as the program goes, because the process may be killed."""

from __future__ import annotations

from json import dumps  # by name, here and below: a program's tests may put mocks into these modules
from os import O_APPEND, O_CREAT, O_WRONLY, close, getpid, sep, urandom, write
from os import open as open_file
from time import monotonic

from hookmatrix_cell.protocol.watch_log import SUFFIX, Limit, Record, Row, Sighting, as_json

_SECONDS_BETWEEN_WRITES = 1.0


class Journal:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._rows: dict[object, Row] = {}
        self._changed: dict[int, Row] = {}
        self.restart()

    def restart(self) -> None:
        """Begin a new file. After a fork, what is not written yet is the parent's to write."""
        self.process = f"{getpid()}-{urandom(4).hex()}"
        for row in self._changed.values():
            row.take_counts()
        self._changed = {}
        self._written: set[object] = set()
        self._waiting: dict[object, Record] = {}
        self._next_write = 0.0
        self._is_open = False

    def row(self, like: Row) -> Row:
        return self._rows.setdefault(like.key, like)

    def changed(self, row: Row) -> None:
        self._changed[id(row)] = row
        if monotonic() > self._next_write or (row.calls and id(row) not in self._written):
            self.write()

    def add(self, sighting: Sighting) -> None:
        self._waiting.setdefault(sighting.key, sighting)
        if sighting.key not in self._written:
            self._written.add(sighting.key)
            self.write()

    def not_seen(self, text: str, *, is_failure: bool = False) -> None:
        if text not in self._written:
            self._written.add(text)
            self._waiting[text] = Limit(text=text, is_failure=is_failure)
            self.write()

    def write(self) -> None:
        """Append what has happened since the last time."""
        self._next_write = monotonic() + _SECONDS_BETWEEN_WRITES
        records: list[Record] = []
        for key in list(self._changed):
            if row := self._changed.pop(key, None):
                if row.calls:
                    self._written.add(key)
                records.append(row.take_counts())
        for name in list(self._waiting):
            if record := self._waiting.pop(name, None):
                records.append(record)
        if records:
            self._is_open = True
            self._append("".join(dumps(as_json(record)) + "\n" for record in records))

    def close(self) -> None:
        """An empty line says that the process ended in order."""
        self.write()
        if self._is_open:
            self._is_open = False
            self._append("\n")

    def _append(self, text: str) -> None:
        # The file is not kept open: the program would find other descriptors free, or might close ours.
        try:
            descriptor = open_file(f"{self._folder}{sep}{self.process}{SUFFIX}", O_WRONLY | O_APPEND | O_CREAT, 0o600)
        except FileNotFoundError:
            return  # this process has outlived the program, whose report is made
        try:
            write(descriptor, text.encode())
        finally:
            close(descriptor)
