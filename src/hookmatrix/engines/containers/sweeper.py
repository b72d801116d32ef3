"""Finish an interrupted run's clean-up after its process has ended: `python -m ... ENGINE LOCK_DIR CACHE_DIR`.

A run must end within seconds, and `nox -j` kills it after two. A busy engine can take longer to remove a container.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from hookmatrix.engines.base import NoEngineError
from hookmatrix.engines.containers.connection import CONNECTIONS
from hookmatrix.engines.containers.housekeeping import ContainerHousekeeper
from hookmatrix.engines.containers.ownership import Owner
from hookmatrix.errors import CellError
from hookmatrix.system import resources
from hookmatrix.system.cancellation import Cancellation
from hookmatrix.system.scratch import abandoned_folders, remove_scratch_folder

_SLOW_SECONDS = 1.0
_PATIENCE_SECONDS = 60


@contextlib.contextmanager
def sweeper_if_slow(cancellation: Cancellation, engine: str, locks: Path, cache: Path) -> Iterator[None]:
    """Start a sweeper if the block has not ended a second after a cancellation."""
    timer = threading.Timer(_SLOW_SECONDS, _start, [engine, locks, cache])
    timer.daemon = True
    try:
        with cancellation.calling(timer.start):
            yield
    finally:
        timer.cancel()


def _start(engine: str, locks: Path, cache: Path) -> None:
    # The writing end stays open for as long as this process lives. Its closing is the sweeper's signal.
    reading, _ = os.pipe()
    subprocess.Popen(
        [sys.executable, "-m", __name__, engine, locks, cache],
        cwd=resources.IMPORT_ROOT,
        stdin=reading,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    os.close(reading)


def _sweep(engine: str, locks: Path, cache: Path) -> None:
    sys.stdin.buffer.read()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for folder in abandoned_folders(cache):
        remove_scratch_folder(folder)
    while time.monotonic() < deadline:
        with contextlib.suppress(NoEngineError, CellError):
            housekeeper = ContainerHousekeeper(CONNECTIONS[engine](), Owner(locks))
            leftovers = list(housekeeper.abandoned())
            if not leftovers:
                return
            for leftover in leftovers:
                leftover.remove()
        time.sleep(0.2)


if __name__ == "__main__":
    _sweep(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
