"""Reuse, pull, build and push a cell's image."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from hookmatrix.engines.base import Environment
from hookmatrix.engines.containers.build import Build, Planner
from hookmatrix.engines.containers.connection import Connection
from hookmatrix.engines.containers.ownership import Owner
from hookmatrix.engines.containers.recipe import LOCAL_REGISTRY, PREFIX, Recipe
from hookmatrix.engines.containers.spec import CACHE
from hookmatrix.errors import CellError, UsageError
from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.installs import Overlay
from hookmatrix.settings import Settings
from hookmatrix.system import resources
from hookmatrix.system.files import file_hash, short_hash
from hookmatrix.system.locks import locked
from hookmatrix.system.platforms import Platform
from hookmatrix.system.processes import run_step
from hookmatrix.system.scratch import scratch_folder
from hookmatrix.system.task import Task

BUILD_LABEL = "hookmatrix.build"
VOLUME_PREFIX = f"{PREFIX}cache-"
# Some registries answer "denied" for a repository that does not exist yet.
_ABSENT = re.compile(r"not found|manifest unknown|name unknown|does not exist|denied|unauthorized", re.IGNORECASE)


def image_name(cell: Cell, platform: Platform) -> str:
    return cell.filled(arch=platform.machine).image or Recipe.of(cell, platform).image()


def base_name(cell: Cell, settings: Settings) -> str:
    mirrored = settings.base_registry and not settings.base_image
    return f"{settings.base_registry}/{cell.base_image}" if mirrored else str(cell.base_image)


def volume_name(cell: Cell, image_id: str) -> str:
    """Files in the volume belong to the user who wrote them, so each user has a volume."""
    user = f"-{short_hash(cell.user)[:6]}" if cell.user else ""
    return f"{VOLUME_PREFIX}{image_id.removeprefix('sha256:')[:12]}{user}"


def use_lock(locks: Path, image: str) -> Path:
    return locks / f"use-{short_hash(image)}.lock"


class Images:
    def __init__(self, connection: Connection, settings: Settings, platform: Platform, owner: Owner) -> None:
        self.connection = connection
        self.settings = settings
        self.platform = platform
        self.owner = owner

    @contextlib.contextmanager
    def environment(self, cell: Cell, overlay: Overlay, task: Task) -> Iterator[Environment]:
        name = image_name(cell, self.platform)
        with contextlib.ExitStack() as held:
            held.enter_context(locked(use_lock(self.owner.locks, name), shared=True))
            image = self._ensure(name, task, lambda: self._obtain(cell, name, task))
            location = held.enter_context(self._overlaid(cell, name, image, overlay, task)) if overlay else name
            digests = [digest for digest in image.get("RepoDigests") or () if not digest.startswith("localhost/")]
            digests.sort(key=lambda digest: not digest.startswith(f"{self.settings.registry}/"))
            yield Environment(
                location=location,
                cache=volume_name(cell, image["Id"]),
                cache_mount=CACHE,
                image=name,
                image_id=image["Id"],
                image_digest=next(iter(digests), None),
            )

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

    def _ensure(self, name: str, task: Task, make: Callable[[], None]) -> dict[str, Any]:
        if image := self.connection.inspect_image(name):
            task.say(f"reusing {name}")
            return image
        wait = task.waiter(f"waiting for another run to make {name}")
        with locked(self.owner.locks / f"make-{short_hash(name)}.lock", wait):
            if self.connection.inspect_image(name):
                task.say(f"reusing {name}")
            else:
                make()
        if image := self.connection.inspect_image(name):
            return image
        raise CellError(f"the engine lacks {name} after making it; check that `docker build` stores images in it")

    def _obtain(self, cell: Cell, name: str, task: Task) -> None:
        if cell.image:
            self._pull(self.connection.qualified(name), task)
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
        base = self.connection.qualified(base_name(cell, self.settings))
        self._build(task, lambda *place: Planner(cell, self.platform, self.settings).image(place[0], base, place[1]))

    @contextlib.contextmanager
    def _overlaid(self, cell: Cell, name: str, image: dict[str, Any], overlay: Overlay, task: Task) -> Iterator[str]:
        """An image with only a suite's requirements is kept. One with the user's own build serves one run."""
        inputs = [image["Id"], overlay.support, file_hash(resources.DOCKER / "overlay.py")]
        tag = f"own-{self.owner.token}-{short_hash(cell.id)}" if overlay.installs else f"with-{short_hash(inputs)}"
        overlaid = f"{LOCAL_REGISTRY}/{PREFIX}{cell.name}:{tag}"
        base = self.connection.qualified(name)

        def plan(context: Path, build_id: str) -> Build:
            return Planner(cell, self.platform, self.settings).overlay(context, base, build_id, overlay, overlaid)

        try:
            with locked(use_lock(self.owner.locks, overlaid), shared=True):
                self._ensure(overlaid, task, lambda: self._build(task, plan))
                yield overlaid
        finally:
            if overlay.installs:
                with contextlib.suppress(CellError), self.connection.errors():
                    self.connection.api.remove_image(overlaid)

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

    def _build(self, task: Task, plan: Callable[[Path, str], Build]) -> None:
        task.enter("build")
        build_id = f"{self.owner.token}-{os.urandom(4).hex()}"
        with scratch_folder(self.settings.cache) as context:
            build = plan(context, build_id)
            task.say(f"building {build.image}")
            for note in build.notes:
                task.say(note)
            environ = os.environ | build.carried | {"BUILDKIT_PROGRESS": "plain"}
            try:
                run_step("the build", build.command(self.connection.program), task, environ)
            finally:
                # The classic builder leaves the stage that holds the wheels, as large again as the image.
                with contextlib.suppress(CellError), self.connection.errors():
                    for stage in self.connection.api.images(filters={"label": f"{BUILD_LABEL}={build_id}"}, quiet=True):
                        self.connection.api.remove_image(stage)
