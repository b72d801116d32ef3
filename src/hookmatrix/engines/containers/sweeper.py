"""Finish an interrupted run's clean-up after its process has ended: `python -m ... ENGINE LOCK_DIR CACHE_DIR`.

A run must end within seconds, and `nox -j` kills it after two. A busy engine can take longer to remove a container.
"""

from __future__ import annotations

import contextlib
import functools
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
from hookmatrix.errors import CellError, HookmatrixError
from hookmatrix.system import resources
from hookmatrix.system.cancellation import in_background
from hookmatrix.system.scratch import abandoned_folders, remove_scratch_folder
from hookmatrix.system.task import Task

_SLOW_SECONDS = 1.0
_PATIENCE_SECONDS = 60
_PAUSE_SECONDS = 0.3
_CLEAN_PASSES = 4
"""One is not enough: the engine may still be making a container or an image that the run had asked for."""


@contextlib.contextmanager
def sweeper_if_needed(task: Task, engine: str, locks: Path, cache: Path) -> Iterator[None]:
    """Start a sweeper if the block is slow to end after a cancellation, or if a build in it is cut short."""
    ended = threading.Event()
    start_once = functools.cache(lambda: _start(engine, locks, cache))

    def start_if_slow() -> None:
        if not ended.wait(_SLOW_SECONDS):
            start_once()

    try:
        with task.cancellation.calling(lambda: in_background(start_if_slow)):
            yield
    except HookmatrixError:
        # The engine finishes a build's current step after its client has gone, and keeps that step's image.
        if task.phase == "build":
            start_once()
        raise
    finally:
        ended.set()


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
    clean_passes = 0
    while clean_passes < _CLEAN_PASSES and time.monotonic() < deadline:
        try:
            leftovers = list(ContainerHousekeeper(CONNECTIONS[engine](), Owner(locks)).abandoned())
        except (NoEngineError, CellError):
            clean_passes = 0
        else:
            clean_passes = 0 if leftovers else clean_passes + 1
            for leftover in leftovers:
                with contextlib.suppress(CellError):  # still in use; the next pass tries again
                    leftover.remove()
        time.sleep(_PAUSE_SECONDS)


if __name__ == "__main__":
    _sweep(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
