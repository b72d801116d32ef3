"""The life of the watcher in one process.

This runs before the program, so it imports only what Python has built in or has loaded already: any other module could
hide one of the program's own. The rest is imported once the program has imported a framework.
"""

# ruff: noqa: PTH110, PTH118, PTH120, PTH208 (pathlib is not loaded yet)

from __future__ import annotations

import atexit
import os
import sys

from hookmatrix_cell.watch.monitoring import MonitoringEvents
from hookmatrix_cell.watch.profiling import ProfileEvents

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

    from hookmatrix_cell.watch.framework import Framework
    from hookmatrix_cell.watch.journal import Journal

_FRAMEWORKS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "frameworks")


class Session:
    def __init__(self, log_folder: str, import_module: Callable[[str], ModuleType]) -> None:
        self._log_folder = log_folder
        self._import = import_module
        self._journal: Journal | None = None
        self._frameworks: list[Framework] = []
        self._early_failures: list[str] = []
        source = MonitoringEvents if sys.version_info >= (3, 12) else ProfileEvents
        self.events = source(self._failed, self._missed)

    def start(self) -> None:
        try:
            os.close(os.open(os.path.join(self._log_folder, "started"), os.O_CREAT | os.O_WRONLY))
        except OSError:
            return  # a descendant of a program whose report is already made
        self.events.start()
        for name in sorted(os.listdir(_FRAMEWORKS)):
            if os.path.exists(os.path.join(_FRAMEWORKS, name, "watch.py")):
                self.events.on_import(name, self._attach)
        # A child of multiprocessing ends without atexit, and a pool's worker is killed once it has sent its result.
        self.events.on_import("multiprocessing.process", self._follow_process)
        self.events.on_import("multiprocessing.connection", self._follow_connection)
        atexit.register(self.stop)
        os.register_at_fork(after_in_child=self._forked)

    def write_counts(self) -> None:
        if self._journal:
            self._journal.write()

    def stop(self) -> None:
        self.events.stop()
        self.events.run([self._end])

    def _attach(self, package: ModuleType) -> None:
        if self._journal is None:
            self._journal = self._import("hookmatrix_cell.watch.journal").Journal(self._log_folder)
            for failure in self._early_failures:
                self._failed(failure)
        module = self._import(f"hookmatrix_cell.frameworks.{package.__name__}.watch")
        framework = module.Watch(package, self.events, self._journal)
        self._frameworks.append(framework)
        framework.start()

    def _follow_process(self, module: ModuleType) -> None:
        self.events.on_return(module.BaseProcess._bootstrap, lambda frame, code: self._end())

    def _follow_connection(self, module: ModuleType) -> None:
        self.events.on_start(module.Connection._send_bytes, lambda frame: self.write_counts())

    def _end(self) -> None:
        for framework in self._frameworks:
            framework.watcher.settle()
        if self._journal:
            self._journal.close()

    def _forked(self) -> None:
        if self._journal:
            self._journal.restart()

    def _missed(self, reason: str) -> None:
        if self._journal:
            self._journal.not_seen(reason)

    def _failed(self, reason: str) -> None:
        if self._journal:
            self._journal.not_seen(reason, is_failure=True)
        elif reason not in self._early_failures:
            self._early_failures.append(reason)
