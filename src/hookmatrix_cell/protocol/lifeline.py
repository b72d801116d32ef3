"""End a group of processes when the process that started them dies, even of SIGKILL."""

from __future__ import annotations

import contextlib
import subprocess
from collections.abc import Iterator

# `read` returns when the pipe closes, and the kernel closes it when its only writer dies.
_GUARD = 'read _; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"'


@contextlib.contextmanager
def lifeline(group: int) -> Iterator[None]:
    """Guard a process group inside the block. The guard is a process of its own, since the group may hang in C."""
    command = ["/bin/sh", "-c", _GUARD, str(group)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True) as guard:
        try:
            yield
        finally:
            guard.kill()
