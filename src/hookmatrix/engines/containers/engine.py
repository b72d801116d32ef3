"""Run cells in containers, under Docker or Podman."""

from __future__ import annotations

import contextlib
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker.errors import NotFound

from hookmatrix.engines.base import GRACE_SECONDS, TERMINAL, EngineInfo, Environment, Exit, Launch, Streams
from hookmatrix.engines.containers import transfer
from hookmatrix.engines.containers.connection import Connection
from hookmatrix.engines.containers.housekeeping import ContainerHousekeeper
from hookmatrix.engines.containers.images import Images
from hookmatrix.engines.containers.ownership import Owner
from hookmatrix.engines.containers.planner import ContainerPlanner
from hookmatrix.engines.containers.recipe import OUR_IMAGE, Recipe
from hookmatrix.engines.containers.spec import PYTHON, ROOT, ContainerSpec
from hookmatrix.engines.containers.sweeper import sweeper_if_needed
from hookmatrix.engines.saved_caches import saved_caches
from hookmatrix.errors import CellError
from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.installs import Overlay
from hookmatrix.settings import Settings
from hookmatrix.system.locks import shared_folder
from hookmatrix.system.processes import Lines
from hookmatrix.system.task import Task


class ContainerEngine:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self.connection = connection
        self.settings = settings
        platform = settings.platform or connection.platform
        self.info = EngineInfo(
            name=connection.program,
            description=f"{connection.program} {connection.version['Version']} on {connection.platform}",
            platform=platform,
            native=connection.platform,
            remote=connection.remote,
            warnings=connection.warnings,
        )
        self._owner = Owner(shared_folder(settings.lock_dir))
        self.planner = ContainerPlanner(
            kind=type(connection), connection=connection, settings=settings, platform=platform, owner=self._owner.token
        )
        self._images = Images(connection, self.planner, self._owner)
        self._housekeeper = ContainerHousekeeper(connection, self._owner)
        self.containers = _Host(connection, self._images, self._housekeeper)

    def check(self, cell: Cell) -> None:
        if not cell.image:
            Recipe.of(cell, self.info.platform)

    @contextlib.contextmanager
    def environment(self, cell: Cell, overlay: Overlay, task: Task) -> Iterator[Environment]:
        with (
            sweeper_if_needed(task, self.info.name, self._owner.locks, self.settings.cache),
            self._images.environment(cell, overlay, task) as environment,
            saved_caches(self.settings.saved_caches, self, cell, environment, task),
        ):
            yield environment

    def execute(self, launch: Launch, task: Task, out: Lines, err: Lines) -> Exit:
        api = self.connection.api
        seconds = launch.cell.cell_timeout + GRACE_SECONDS
        spec = ContainerSpec.of(launch, self._owner.labels(launch.cell.id, seconds), self.settings.platform)
        with self._container(spec, launch) as container:
            task.cancellation.check()
            output = api.attach(container, stream=True, demux=True)
            api.start(container)
            overdue = threading.Timer(min(seconds, threading.TIMEOUT_MAX), self._remove, [container])
            overdue.daemon = True
            overdue.start()
            try:
                with task.cancellation.calling(lambda: self._remove(container)):
                    for stdout, stderr in output:
                        out.feed(stdout or b"")
                        err.feed(stderr or b"")
            finally:
                overdue.cancel()
                out.close()
                err.close()
            task.cancellation.check()
            try:
                status = api.wait(container)["StatusCode"]
                if status == 0:
                    return Exit(status=0)
                out_of_memory = api.inspect_container(container)["State"]["OOMKilled"]
            except NotFound:
                raise CellError(
                    "the container was removed while it ran, by hand or for passing its time limit"
                ) from None
            return Exit(status=status, out_of_memory=out_of_memory, logs=transfer.copy_logs_out(api, container))

    def interact(
        self, launch: Launch, command: Callable[[str, str], Sequence[str]], streams: Streams = TERMINAL
    ) -> int:
        labels = self._owner.labels(launch.cell.id, launch.cell.cell_timeout)
        terminal = streams.stdin is None and sys.stdin.isatty()
        spec = ContainerSpec.of(launch, labels, self.settings.platform, command(ROOT, PYTHON), terminal=terminal)
        with self._container(spec, launch) as container:
            return subprocess.call([self.info.name, "start", "--attach", "--interactive", container], **vars(streams))

    def forget_cache(self, environment: Environment) -> None:
        with self.connection.errors():
            self.connection.api.remove_volume(environment.cache)

    @contextlib.contextmanager
    def _container(self, spec: ContainerSpec, launch: Launch) -> Iterator[str]:
        _remove_abandoned(self._housekeeper)
        with self.connection.errors():
            container = self.connection.create(spec)
            try:
                transfer.copy_in(self.connection.api, container, launch.payload, self.settings.cache)
                if launch.cell.image and not OUR_IMAGE.fullmatch(launch.cell.image):
                    transfer.prepare_ready_made(self.connection.api, container)
                yield container
            finally:
                self._remove(container)

    def _remove(self, container: str) -> None:
        # What cannot be removed now is abandoned, and goes with the next run.
        with contextlib.suppress(CellError), self.connection.errors():
            self.connection.remove(container)


@dataclass(frozen=True)
class _Host:
    connection: Connection
    images: Images
    housekeeper: ContainerHousekeeper

    @property
    def runtimes(self) -> frozenset[str]:
        return frozenset(self.connection.info.get("Runtimes") or ())

    @property
    def store(self) -> Path | None:
        return None if self.connection.remote else Path(self.connection.info["DockerRootDir"])

    def running(self) -> list[Mapping[str, Any]]:
        _remove_abandoned(self.housekeeper)
        inspected = []
        with self.connection.errors():
            for listed in self.connection.api.containers():
                with contextlib.suppress(NotFound):
                    inspected.append(self.connection.api.inspect_container(listed["Id"]))
        # A runner that is itself a container has the cards in order to hand them on.
        return [container for container in inspected if container["Config"]["Hostname"] != socket.gethostname()]

    def image_id(self, image: str) -> str | None:
        return (self.connection.inspect_image(image) or {}).get("Id")

    def push(self, cell: Cell, task: Task) -> None:
        self.images.push(cell, task)


def _remove_abandoned(housekeeper: ContainerHousekeeper) -> None:
    with contextlib.suppress(CellError):
        for leftover in housekeeper.abandoned_containers():
            leftover.remove()
