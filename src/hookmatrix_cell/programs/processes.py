"""Starting and ending the processes in which programs and scripts run."""

from __future__ import annotations

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

# The fork server listens on a socket in the temporary folder, and a socket's path has at most 104 bytes.
_LONGEST_SOCKET_FOLDER = 70


class Child:
    """A process that calls `function(connection, *arguments)`.

    With `may_fork`, it is forked from a server that has imported the modules in `preload` and has run nothing else.
    """

    def __init__(
        self, function: Callable[..., None], arguments: Sequence[Any], *, preload: Sequence[str], may_fork: bool
    ) -> None:
        context: Any = multiprocessing.get_context("spawn")
        if may_fork and len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_SOCKET_FOLDER:
            context = multiprocessing.get_context("forkserver")
            context.set_forkserver_preload(list(preload))
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=function, args=(theirs, *arguments))
        self._process.start()
        theirs.close()

    def cause_of_death(self, longest_wait: float) -> str:
        self._process.join(longest_wait)
        status = self._process.exitcode
        if status is not None and -status in signal.valid_signals():
            return signal.Signals(-status).name
        return f"exit status {status}"

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self._process.close()
        self.connection.close()


def run_script(script: str, longest_wait: float) -> tuple[int, str]:
    """The exit status and the output of a finding's script, in a fresh interpreter."""
    with tempfile.TemporaryDirectory(prefix="hookmatrix-replay-") as folder:
        path = Path(folder, "finding.py")
        path.write_text(script, encoding="utf-8")
        try:
            done = subprocess.run(
                [sys.executable, path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=2 * longest_wait,  # once for the import, and once for a hang
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            return 2, str(error)
    return done.returncode, done.stdout.decode(errors="replace")
