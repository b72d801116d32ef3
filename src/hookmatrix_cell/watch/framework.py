"""The base of each framework's class `Watch`, in its folder's watch.py."""

from __future__ import annotations

import abc
from types import ModuleType

from hookmatrix_cell.watch.conventions import Conventions
from hookmatrix_cell.watch.events import Events
from hookmatrix_cell.watch.journal import Journal
from hookmatrix_cell.watch.watcher import Watcher


class Framework(Conventions):
    """It answers the questions of `Conventions`, and tells `self.watcher` what the framework does."""

    def __init__(self, package: ModuleType, events: Events, journal: Journal) -> None:
        self.events = events
        self.watcher = Watcher(package, self, events, journal)

    @abc.abstractmethod
    def start(self) -> None:
        """Subscribe to events. The program has just imported the framework."""
