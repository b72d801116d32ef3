"""Puts what happens to a hook into the journal."""

from __future__ import annotations

from types import FrameType
from typing import Any

from hookmatrix_cell.protocol.watch_log import MOST_TARGETS, Error, Place, Seen, Sighting
from hookmatrix_cell.watch.conventions import Conventions
from hookmatrix_cell.watch.journal import Journal
from hookmatrix_cell.watch.modules import Modules
from hookmatrix_cell.watch.places import Places
from hookmatrix_cell.watch.registration import Registration


class Reporter:
    def __init__(self, conventions: Conventions, places: Places, modules: Modules, journal: Journal) -> None:
        self._conventions = conventions
        self._places = places
        self._modules = modules
        self._journal = journal

    def report(
        self,
        kind: Seen,
        hook: Registration,
        frame: FrameType | None,
        message: str,
        *,
        at: Place | None = None,
        cause: str | None = None,
        module: Any = None,
        error: Error | None = None,
    ) -> None:
        """It happened at the frame's place, unless `at` gives another. A global hook needs the `module`."""
        self.name(hook)
        if module is None and hook.module:
            module = hook.module()
        if frame is not None:
            at = at or self._places.of(frame)
            cause = cause or self._conventions.cause(kind, hook, frame)
        sighting = Sighting(
            kind=kind,
            place=hook.row.place,
            at=at or hook.row.place,
            framework=hook.row.framework,
            hook=hook.row.kind,
            target=hook.target if module is None else self._modules.name(module),
            message=message,
            cause=cause,
            loaded_function=hook.row.function if hook.row.is_loaded else "",
            error=error,
        )
        self._journal.add(sighting)

    def guess_name(self, hook: Registration) -> None:
        module = hook.module() if hook.module else None
        if module is not None and len(hook.row.targets) < MOST_TARGETS:
            hook.target = self._modules.name(module)

    def name(self, hook: Registration) -> None:
        """Put the hook's target into its row. This waits until it is needed, because a model is made leaves first."""
        if hook.is_named:
            return
        hook.is_named = True
        self.guess_name(hook)
        if len(hook.row.targets) < MOST_TARGETS and hook.target not in hook.row.targets:
            hook.row.targets.append(hook.target)
            self._journal.changed(hook.row)
