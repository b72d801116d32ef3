"""The shell commands that do what a run does. They need no engine and no device."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hookmatrix.devices.base import Access
from hookmatrix.engines.base import Environment, Launch, runner_command
from hookmatrix.engines.containers.build import Planner
from hookmatrix.engines.containers.connection import Connection, PodmanConnection
from hookmatrix.engines.containers.images import base_name, image_name, volume_name
from hookmatrix.engines.containers.recipe import LOCAL_REGISTRY, PREFIX
from hookmatrix.engines.containers.spec import ROOT, ContainerSpec
from hookmatrix.engines.local.host import HostEngine
from hookmatrix.engines.local.venv import VenvEngine
from hookmatrix.matrix.cell import Cell
from hookmatrix.payload.contents import ENTER, LIBRARY, Payload
from hookmatrix.payload.installs import Overlay
from hookmatrix.settings import Settings
from hookmatrix.system.platforms import Platform
from hookmatrix.system.redaction import redact

_BUILD_ID = "by-hand"


@dataclass(frozen=True, kw_only=True)
class Rehearsal:
    cell: Cell
    settings: Settings
    platform: Platform
    payload: Payload
    access: Access
    overlay: Overlay
    folder: Path
    """Empty, for the files that the commands need."""
    image_id: Callable[[str], str | None]

    def commands(self, engine: str) -> list[str]:
        local = {"venv": VenvEngine, "host": HostEngine}
        if engine in local:
            return [redact(line) for line in self._local(local[engine](self.settings))]
        return self._container(PodmanConnection if engine == "podman" else Connection)

    def _container(self, connection: type[Connection]) -> list[str]:
        cell, program = self.cell, connection.program
        planner = Planner(cell, self.platform, self.settings)
        image = image_name(cell, self.platform)
        cache = volume_name(cell, self.image_id(image) or "0" * 12)
        builds = [] if cell.image else [planner.image(self.folder / "image", base_name(cell, self.settings), _BUILD_ID)]
        if self.overlay:
            overlaid = f"{LOCAL_REGISTRY}/{PREFIX}{cell.name}:with-{'0' * 16}"
            builds.append(planner.overlay(self.folder / "overlay", image, _BUILD_ID, self.overlay, overlaid))
            image = overlaid
        archive = self.folder / "payload.tar"
        with archive.open("wb") as file:
            self.payload.write_archive(file, PurePosixPath(ROOT).name)
        spec = ContainerSpec.of(self._launch(Environment(location=image, cache=cache)), {}, self.settings.platform)
        run = [program, "run", "--rm", "--interactive", *connection.arguments(spec)]
        return [
            *(f"# {redact(note)}" for note in dict.fromkeys(note for build in builds for note in build.notes)),
            *(build.shell_line(program) for build in builds),
            f"{shlex.join(run)} < {shlex.quote(str(archive))}",
        ]

    def _local(self, engine: HostEngine) -> list[str]:
        cell, root = self.cell, self.folder / "payload"
        environment = engine.located(cell)
        mirrors = engine.sources(cell, cell.requirements).uv_variables()
        lines = [_with_variables(mirrors, command) for command in engine.setup_commands(cell)]
        if self.overlay:
            self.overlay.stage(self.folder / "overlay")
            lines.append(
                _with_variables(*engine.overlay_command(cell, environment, self.overlay, self.folder / "overlay"))
            )
            environment = Environment(location=str(self.folder / "overlay/env/bin/python"), cache=environment.cache)
        self.payload.write(root)
        command = ["bash", str(root / ENTER), *runner_command(str(root), environment.location)]
        run = _with_variables(engine.variables(self._launch(environment), root), command)
        return [*lines, f"(cd {shlex.quote(str(root / LIBRARY))} && {run})"]

    def _launch(self, environment: Environment) -> Launch:
        return Launch(cell=self.cell, environment=environment, payload=self.payload, access=self.access)


def _with_variables(variables: dict[str, str], command: list[str]) -> str:
    return shlex.join(["env", *(f"{name}={value}" for name, value in variables.items()), *command])
