"""Looking at this machine's processes."""

import contextlib
import signal
from pathlib import Path


def marked_processes(mark):
    """The command line of each process that has the mark in its environment, by its id."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark.encode() in (folder / "environ").read_bytes():
                found[int(folder.name)] = (
                    (folder / "cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace")
                )
    return found


def default_signals():
    """For `preexec_fn`. A test run in a shell's background inherits an ignored SIGINT, and under nohup SIGHUP."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
