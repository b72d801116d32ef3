"""The child's side: its line to the parent, and what it leaves for the parent in case it dies."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import os
import pickle
import resource
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

from hookmatrix_cell.isolation import process

_MOST_ERRORS = 1 << 20


class Parent:
    """The process that started this one."""

    current: Parent | None = None

    def __init__(self, channel: int, note: int, held_errors: int) -> None:
        for descriptor in (channel, note, held_errors):
            os.set_inheritable(descriptor, False)
        self.channel = Connection(channel)
        self.held_errors = held_errors
        self._note = note
        Parent.current = self
        _prepare_for_death()

    @classmethod
    def connect(cls) -> Parent:
        """Take the line that `Process` has left in the environment."""
        return cls(*map(int, os.environ.pop(process.DESCRIPTORS).split()))

    def send(self, message: object) -> None:
        try:
            self.channel.send(message)
        except OSError:
            os._exit(1)

    def receive(self) -> Any:
        """Wait for a message. If the parent has gone, leave at once: all reports are the parent's to write."""
        try:
            return self.channel.recv()
        except (EOFError, OSError):
            os._exit(1)

    def leave_note(self, note: object) -> None:
        """Replace what `Process.note` gives. Unlike a message, this wakes nobody."""
        with contextlib.suppress(OSError):  # a full disk is no fault of the code that runs here
            os.pwrite(self._note, pickle.dumps(note), 0)


def _prepare_for_death() -> None:
    """Print a stack on a crash, or when the parent asks for one. Write no core file."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    output = os.dup(2)
    faulthandler.enable(output)
    faulthandler.unregister(process.STACK_SIGNAL)
    signal.signal(process.STACK_SIGNAL, lambda *_: process.dump_stacks_of_children(output))
    faulthandler.register(process.STACK_SIGNAL, output, chain=True)


@contextlib.contextmanager
def holding_back_errors() -> Iterator[Callable[[], str]]:
    """Collect what any code writes to standard error, and pass it on afterwards. It gives a function that reads it.

    If this process dies in the block, its parent passes the text on.
    """
    file = Parent.current.held_errors if Parent.current else _file_of_our_own()

    def read() -> str:
        sys.stderr.flush()
        return os.pread(file, _MOST_ERRORS, 0).decode(errors="replace")

    sys.stderr.flush()
    original = os.dup(2)
    os.dup2(file, 2)
    try:
        yield read
    finally:
        text = read()
        os.dup2(original, 2)
        os.close(original)
        os.ftruncate(file, 0)
        os.lseek(file, 0, os.SEEK_SET)
        sys.stderr.write(text)


@functools.cache
def _file_of_our_own() -> int:
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
