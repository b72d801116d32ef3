"""The parent's side: one child, its messages, its output and its end."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from typing import Any, Protocol

from hookmatrix_cell.protocol.lifeline import lifeline

DESCRIPTORS = "_HOOKMATRIX_DESCRIPTORS"
"""A variable in a new child: the descriptors of its channel, its note and its held-back errors."""
STACK_SIGNAL = signal.SIGUSR2
POLL_SECONDS = 0.2

OVERWRITE_FREED_MEMORY = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
"""For a child in which a crash is to be confirmed. With these, glibc makes a use after free crash on every run."""

_CHUNK = 1 << 20
_children: list[Process] = []


class Handle(Protocol):
    """The part of `subprocess.Popen` that is needed here."""

    pid: int

    def poll(self) -> int | None: ...

    def wait(self) -> int: ...


class Launcher(Protocol):
    def launch(self, output: int, descriptors: Sequence[int]) -> Handle:
        """Start a child, as the leader of a new process group."""


@dataclass(frozen=True, kw_only=True)
class Interpreter:
    """Starts each child as a new Python."""

    arguments: Sequence[str]
    variables: Mapping[str, str]
    """Its whole environment."""
    folder: Path | None = None

    def launch(self, output: int, descriptors: Sequence[int]) -> Handle:
        return subprocess.Popen(
            [sys.executable, "-u", *self.arguments],
            cwd=self.folder,
            env={**self.variables, DESCRIPTORS: " ".join(map(str, descriptors))},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=descriptors,
            start_new_session=True,
        )


class Process:
    """A child. It ends, with whatever it started, when it is closed or when this process dies."""

    def __init__(self, launcher: Launcher, on_output: Callable[[bytes], object]) -> None:
        self.on_output = on_output
        self.status: int | None = None
        """Known once the child has ended, and all its messages have been received."""
        self.channel, their_channel = Pipe()
        self._resources = contextlib.ExitStack()
        self._resources.enter_context(self.channel)
        self._note = self._temporary_file()
        self._held_errors = self._temporary_file()
        self._output, their_output = os.pipe()
        self._resources.callback(os.close, self._output)
        os.set_blocking(self._output, False)
        self._open: list[Any] = [self._output, self.channel]
        try:
            self._handle = launcher.launch(their_output, [their_channel.fileno(), self._note, self._held_errors])
        except BaseException:
            self._resources.close()
            raise
        finally:
            their_channel.close()
            os.close(their_output)
        self._resources.enter_context(lifeline(self.pid))
        _children.append(self)
        # When memory runs out, the kernel should take the child and leave its parent to say so.
        with contextlib.suppress(OSError):
            Path(f"/proc/{self.pid}/oom_score_adj").write_text("1000")

    @property
    def pid(self) -> int:
        return self._handle.pid

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # a dead child is noticed by its status
            self.channel.send(message)

    def receive(self, seconds: float = POLL_SECONDS) -> list[Any]:
        """The messages that have come, with all output before them passed on. It waits this long for something."""
        if self.channel in self._open:
            wait(self._open, seconds)
        else:
            time.sleep(min(seconds, 0.002))
        messages = self._read_messages()
        if not messages:
            self.status = self._handle.poll()
            messages = self._read_messages()  # those that it sent just before its end
        self._read_output()
        if self.status is not None:
            self._pass_on_held_errors()
        return messages

    def note(self) -> Any:
        """What the child has last left with `Parent.leave_note`, or None."""
        try:
            return pickle.loads(os.pread(self._note, os.fstat(self._note).st_size, 0))
        except (EOFError, pickle.UnpicklingError):
            return None

    def forget_note(self) -> None:
        os.ftruncate(self._note, 0)

    def dump_stack(self, seconds: float = 0.5) -> None:
        """Have the child print where it is."""
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, STACK_SIGNAL)
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            time.sleep(0.02)
            self._read_output()
        self._pass_on_held_errors()

    def close(self) -> None:
        """Kill the child and whatever it started, and pass its last output on."""
        if self not in _children:
            return
        _children.remove(self)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._handle.wait()
        self._read_output()
        self._pass_on_held_errors()
        self._resources.close()

    def _temporary_file(self) -> int:
        return self._resources.enter_context(tempfile.TemporaryFile()).fileno()

    def _read_messages(self) -> list[Any]:
        messages = []
        try:
            while self.channel in self._open and self.channel.poll():
                messages.append(self.channel.recv())
        except (EOFError, OSError):
            self._open.remove(self.channel)
        return messages

    def _read_output(self) -> None:
        if self._output not in self._open:
            return
        with contextlib.suppress(BlockingIOError):
            data = os.read(self._output, _CHUNK)
            if data:
                self.on_output(data)
            else:
                self._open.remove(self._output)

    def _pass_on_held_errors(self) -> None:
        size = os.fstat(self._held_errors).st_size
        if size:
            self.on_output(os.pread(self._held_errors, _CHUNK, max(0, size - _CHUNK)))
            os.ftruncate(self._held_errors, 0)


def our_import_path() -> dict[str, str]:
    """Variables with which a child imports what this process does."""
    return {"PYTHONPATH": os.pathsep.join(path for path in sys.path if path)}


def dump_stacks_of_children(output: int) -> None:
    """A process that seems to hang may be waiting for a child that does."""
    for child in _children:
        child.on_output = lambda data: os.write(output, data)
        child.dump_stack(0.1)


def name_of_death(status: int) -> str:
    """Such as "SIGSEGV" or "exit 1"."""
    if -status in signal.Signals.__members__.values():
        return signal.Signals(-status).name
    return f"exit {status}"
