"""One worker process, seen from the supervisor."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from hookmatrix_cell.protocol import events
from hookmatrix_cell.protocol.lifeline import lifeline
from hookmatrix_cell.runner.crash_note import CrashNote
from hookmatrix_cell.runner.launch import worker_command

_CHUNK = 1 << 20
_POLL = 0.2


class Worker:
    def __init__(
        self,
        job_path: Path,
        variables: Mapping[str, str],
        finished: Iterable[str],
        on_output: Callable[[bytes], None],
        next_cases: Callable[[], list[str]],
    ) -> None:
        self._next_cases = next_cases
        self._on_output = on_output
        self._channel, theirs = socket.socketpair()
        self._received = bytearray()
        self._note_file = tempfile.TemporaryFile()  # noqa: SIM115
        self.status: int | None = None
        """Known once the worker has ended, and all its events have been received."""
        self.crash_note: events.IfCrashed | None = None
        """Known once the worker has ended."""
        with theirs:
            self._process = subprocess.Popen(
                worker_command(job_path, str(theirs.fileno())),
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno(), self._note_file.fileno()],
                start_new_session=True,
            )
        self._guard = contextlib.ExitStack()
        self._guard.enter_context(lifeline(self._process.pid))
        assert self._process.stdout
        self._output = self._process.stdout.fileno()
        os.set_blocking(self._output, False)
        self._open = [self._output, self._channel.fileno()]
        # When memory runs out, the kernel should take the worker and leave the supervisor to say so.
        with contextlib.suppress(OSError):
            Path(f"/proc/{self._process.pid}/oom_score_adj").write_text("1000")
        self._say(json.dumps([self._note_file.fileno(), list(finished)]).encode() + b"\n")

    def receive(self) -> list[events.Event]:
        """The events that have come, with all output before them passed on. It waits a moment for some."""
        # Asked first, so that all that a dead worker has sent is read below.
        self.status = self._process.poll()
        if not self._open:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_POLL)
            return []
        readable = select.select(self._open, [], [], _POLL if self.status is None else 0)[0]
        if self._channel.fileno() in readable:
            self._received += self._read(self._channel.fileno())
        self._pass_output_on()
        *lines, self._received = self._received.split(b"\n")
        received = [events.loads(line) for line in lines]
        # The worker sends nothing after an event that it waits for.
        if received and not events.is_routine(received[-1]):
            answer = self._next_cases() if isinstance(received[-1], events.Next) else None
            self._say(json.dumps(answer).encode() + b"\n")
        return received

    def dump_stack(self) -> None:
        self._process.send_signal(signal.SIGUSR2)
        until = time.monotonic() + 0.5
        while time.monotonic() < until:
            time.sleep(0.02)
            self._pass_output_on()

    def end(self) -> None:
        """Kill the worker and whatever it started."""
        assert self._process.stdout
        if self._process.stdout.closed:
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._guard.close()
        self._pass_output_on()
        self.crash_note = CrashNote(self._note_file.fileno()).read()
        self._note_file.close()
        self._channel.close()
        self._process.stdout.close()

    def _pass_output_on(self) -> None:
        if self._output not in self._open:
            return
        data = self._read(self._output)
        if data:
            self._on_output(data)

    def _read(self, descriptor: int) -> bytes:
        try:
            data = os.read(descriptor, _CHUNK)
        except BlockingIOError:
            return b""
        except ConnectionError:
            data = b""
        if not data:
            self._open.remove(descriptor)
        return data

    def _say(self, data: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # a dead worker is noticed by its status
            self._channel.sendall(data)
