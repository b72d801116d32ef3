"""Find the working folders, virtual environments and caches that nothing needs any more."""

from __future__ import annotations

import functools
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hookmatrix.engines.leftover import Leftover
from hookmatrix.engines.local.overlays import overlay_folders, remove_unless_in_use, use_lock
from hookmatrix.engines.local.planner import VenvPlanner
from hookmatrix.engines.local.venv import USE_LOCK
from hookmatrix.matrix.cell import Cell
from hookmatrix.settings import Settings
from hookmatrix.system.files import size_of
from hookmatrix.system.locks import is_held
from hookmatrix.system.scratch import abandoned_folders, remove_scratch_folder


@dataclass(frozen=True)
class LocalHousekeeper:
    settings: Settings

    def abandoned(self) -> Iterator[Leftover]:
        """Every engine has working folders: a container engine's hold its builds' files."""
        for folder in abandoned_folders(self.settings.cache):
            yield _leftover("working folder", folder, remove_scratch_folder)

    def outdated(self, keep: Sequence[Cell]) -> Iterator[Leftover]:
        cache, engine = self.settings.cache, self.settings.engine
        if engine in ("auto", "venv", "host"):
            for folder in (cache / "dry-run").glob("*"):
                yield _leftover("dry run", folder)
            for folder in overlay_folders(cache):
                if not is_held(use_lock(folder)):
                    yield _leftover("overlay", folder, remove_unless_in_use)
            names = {cell.name for cell in keep}
            for folder in (cache / "host").glob("*"):
                if folder.name.rpartition("-")[0] not in names:
                    yield _leftover("compile cache", folder)
        if engine in ("auto", "venv"):
            current = set(map(VenvPlanner(self.settings).home, keep))
            for folder in (cache / "venvs").glob("*"):
                if folder not in current and not is_held(folder / USE_LOCK):
                    yield _leftover("environment", folder)


def _leftover(what: str, folder: Path, remove: Callable[[Path], object] = shutil.rmtree) -> Leftover:
    return Leftover(description=f"{what} {folder}", size=size_of(folder), remove=functools.partial(remove, folder))
