"""Reuse, pull, build and push a cell's image."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from docker.errors import NotFound

from hookmatrix.engines.base import Build, Environment
from hookmatrix.engines.containers.connection import Connection
from hookmatrix.engines.containers.names import BUILD_LABEL, base_names, image_name, use_lock
from hookmatrix.engines.containers.ownership import Owner
from hookmatrix.engines.containers.planner import ContainerPlanner
from hookmatrix.engines.containers.recipe import LOCAL_REGISTRY, PREFIX, Recipe
from hookmatrix.engines.overlays import KEPT_OVERLAYS
from hookmatrix.errors import CellError, UsageError
from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.installs import Overlay
from hookmatrix.system.files import short_hash
from hookmatrix.system.locks import Lock, locked
from hookmatrix.system.processes import run_step
from hookmatrix.system.scratch import scratch_folder
from hookmatrix.system.task import Task

# Some registries answer "denied" for a repository that does not exist yet. The containerd store gives only the status.
_ABSENT = re.compile(r"(?i)not found|manifest unknown|name unknown|does not exist|denied|unauthorized|403 Forbidden")


class Images:
    def __init__(self, connection: Connection, planner: ContainerPlanner, owner: Owner) -> None:
        self.connection = connection
        self.planner = planner
        self.settings = planner.settings
        self.platform = planner.platform
        self.owner = owner
        self.locks = owner.locks

    @contextlib.contextmanager
    def environment(self, cell: Cell, overlay: Overlay, task: Task) -> Iterator[Environment]:
        name = image_name(cell, self.platform)
        with self._in_use(name, task, lambda: self._obtain(cell, name, task)):
            base = self.planner.base(cell)
            if not overlay:
                yield base
                return
            with self._overlaid(cell, base, overlay, task) as overlaid:
                yield overlaid

    @contextlib.contextmanager
    def _overlaid(self, cell: Cell, base: Environment, overlay: Overlay, task: Task) -> Iterator[Environment]:
        overlaid = self.planner.overlaid(cell, base, overlay)
        name = overlaid.location

        def make() -> None:
            self._build(name, functools.partial(self.planner.build_overlay, cell, base, overlay, image=name), task)
            self._remove_old_overlays(cell)

        try:
            with self._in_use(name, task, make):
                yield overlaid
        finally:
            if not overlay.can_be_kept:
                self._remove_overlay(name)

    def _remove_old_overlays(self, cell: Cell) -> None:
        for name in self._local_names(f"{cell.name}:with-*")[KEPT_OVERLAYS:]:
            with Lock(use_lock(self.locks, name)) as lock:
                if lock.attempt():
                    self._remove_overlay(name)

    def _remove_overlay(self, name: str) -> None:
        """What cannot be removed now is left to `clean`."""
        with contextlib.suppress(CellError), self.connection.errors():
            self.connection.api.remove_image(name)

    def push(self, cell: Cell, task: Task) -> None:
        if not self.settings.registry:
            raise UsageError("--push needs a registry; name one with --registry")
        if cell.image:
            task.say(f"not pushing {cell.image}: it is ready-made")
            return
        target = Recipe.of(cell, self.platform).image(self.settings.registry)
        if self._in_registry(target):
            task.say(f"the registry has {target}")
            return
        with self.environment(cell, Overlay(), task) as environment:
            task.enter("push")
            self._tag(environment.location, target)
            self._transfer(task, lambda: self.connection.api.push(target, stream=True, decode=True))
        task.say(f"pushed {target}")

    def _in_registry(self, image: str) -> bool:
        with contextlib.suppress(CellError), self.connection.errors():
            return bool(self.connection.api.inspect_distribution(image))
        return False

    @contextlib.contextmanager
    def _in_use(self, name: str, task: Task, make: Callable[[], None]) -> Iterator[None]:
        """Make the image unless the engine has it, and keep it from `clean`."""
        with locked(use_lock(self.locks, name), shared=True):
            if not self._reused(name, task):
                wait = task.waiter(f"waiting for another run to make {name}")
                with locked(self.locks / f"make-{short_hash(name)}.lock", wait):
                    if not self._reused(name, task):
                        make()
                if not self.connection.inspect_image(name):
                    raise CellError(f"the engine lacks {name} after making it; check that `docker build` stores in it")
            yield

    def _reused(self, name: str, task: Task) -> bool:
        if not self.connection.inspect_image(name):
            return False
        task.say(f"reusing {name}")
        return True

    def _obtain(self, cell: Cell, name: str, task: Task) -> None:
        if cell.image:
            self._pull(self.connection.qualified(name), task)
            return
        same = self._local_names(f"*:{Recipe.of(cell, self.platform).hash}")
        if same:
            task.say(f"reusing {same[0]} as {name}")
            self._tag(same[0], name)
            return
        if self.settings.registry:
            remote = Recipe.of(cell, self.platform).image(self.settings.registry)
            try:
                self._pull(remote, task)
                self._tag(remote, name)
                return
            except CellError as error:
                if not _ABSENT.search(str(error)):
                    raise CellError(f"{error}\nCheck the registry, or leave out --registry to build here") from None
                task.say(f"the registry does not give this image ({error})")
        self._find_base(base_names(cell, self.settings), task)
        self._build(name, functools.partial(self.planner.build_base, cell), task)

    def _local_names(self, pattern: str) -> list[str]:
        """The names of our local images whose CELL:TAG matches a glob, the newest first."""
        images = []
        with self.connection.errors(), contextlib.suppress(NotFound):
            images = self.connection.api.images()
        images.sort(key=lambda image: image["Created"], reverse=True)
        names = [name for image in images for name in image.get("RepoTags") or ()]
        return fnmatch.filter(names, f"{LOCAL_REGISTRY}/{PREFIX}{pattern}")

    def _find_base(self, names: Sequence[str], task: Task) -> None:
        """If the base may have several names, pull the first that the registry has. Else the build pulls it."""
        if len(names) == 1 or any(map(self.connection.inspect_image, names)):
            return
        for name in names:
            try:
                self._pull(name, task)
                return
            except CellError as error:
                task.cancellation.check()
                task.log(str(error))
                cause = error
        raise CellError(f"{cause}\nThe base image is neither {' nor '.join(names)}; check --base-registry")

    def _pull(self, name: str, task: Task) -> None:
        task.enter("pull")
        task.say(f"pulling {name}")
        platform = self.settings.platform and str(self.settings.platform)
        self._transfer(task, lambda: self.connection.api.pull(name, stream=True, decode=True, platform=platform))

    def _transfer(self, task: Task, start: Callable[[], Iterable[dict[str, Any]]]) -> None:
        def attempt() -> None:
            with self.connection.errors():
                for message in task.interruptible(start):
                    if "error" in message:
                        raise CellError(f"{self.connection.program}: {message['error']}")
                    task.show(" ".join(filter(None, map(message.get, ("id", "status", "progress")))))

        task.retrying(attempt)

    def _tag(self, image: str, name: str) -> None:
        with self.connection.errors():
            self.connection.api.tag(image, *name.rsplit(":", 1))

    def _build(self, name: str, plan: Callable[[Path], Build], task: Task) -> None:
        task.enter("build")
        with scratch_folder(self.settings.cache) as folder:
            build = plan(folder)
            task.say(f"building {name}")
            for note in build.notes:
                task.say(note)
            try:
                for step in build.steps:
                    run_step("the build", step, os.environ | {"BUILDKIT_PROGRESS": "plain"}, task)
            finally:
                # The classic builder leaves the stage that holds the wheels, as large again as the image.
                label = f"{BUILD_LABEL}={self.planner.build_id(folder)}"
                with contextlib.suppress(CellError), self.connection.errors():
                    for stage in self.connection.api.images(filters={"label": label}, quiet=True):
                        self.connection.api.remove_image(stage)
