"""What every engine provides."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Protocol

from hookmatrix.devices.base import Access
from hookmatrix.matrix.cell import Cell, fill
from hookmatrix.payload.contents import HOME, JOB, LOGS, USER_CODE, WITH_CACHES, Payload
from hookmatrix.payload.installs import Overlay
from hookmatrix.system.files import short_hash
from hookmatrix.system.platforms import Platform
from hookmatrix.system.processes import Lines, Step
from hookmatrix.system.task import Task

MOST_LOG_BYTES = 32 << 20
GRACE_SECONDS = 30
"""How long past the cell's time limit the host waits for the cell to end itself."""


class NoEngineError(Exception):
    """The engine does not answer."""


@dataclass(frozen=True, kw_only=True)
class EngineInfo:
    name: str
    description: str
    platform: Platform
    """The platform that cells run as."""
    native: Platform
    """The one that needs no emulation."""
    remote: str | None = None
    """The engine's address, if it is on another machine."""
    warnings: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Environment:
    """An image or an installation of Python."""

    location: str
    """What to run: an image's name, or an interpreter's path."""
    cache: str
    """The volume or folder of its compile caches. docker/with_caches.py gives each build its own place in there."""
    cache_mount: str | None = None
    image: str | None = None
    image_id: str | None = None
    image_digest: str | None = None
    """As a registry knows it: REPOSITORY@sha256:..."""

    @property
    def cache_path(self) -> str:
        """The compile caches as the cell sees them."""
        return self.cache_mount or self.cache


@dataclass(frozen=True, kw_only=True)
class Build:
    """The steps that make an environment, and what the user should know of them."""

    steps: Sequence[Step] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Launch:
    cell: Cell
    environment: Environment
    payload: Payload
    access: Access = field(default_factory=Access)
    threads: int | None = None

    def variables(self, root: str, cache: str, of_device: Mapping[str, str]) -> dict[str, str]:
        """The variables for a payload that lies at `root`."""
        threads = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS") if self.threads else ()
        caches = {"cache": f"{cache}/@suite", "environment_cache": f"{cache}/@environment"}
        return {
            "HOME": f"{root}/{HOME}",
            "XDG_CACHE_HOME": caches["cache"],
            "CELL_SOURCE": ":".join(self.cell.source),
            **dict.fromkeys(threads, str(self.threads)),
            **fill(of_device, {"logs": f"{root}/{LOGS}"}),
            **fill(self.cell.env, caches),
        }

    def with_caches(self, root: str, python: str, command: Sequence[str]) -> list[str]:
        """The command, started with compile caches that no other build has written to."""
        cell = self.cell
        user_code = self.payload.entries.get(USER_CODE)
        kind = "suite" if user_code else "hooks"
        key = short_hash([user_code or None, cell.setup, cell.adapter, dict(cell.env), cell.source, cell.mounts])
        return [python, f"{root}/{WITH_CACHES}", self.environment.cache_path, f"{kind}-{key}", *command]


def runner_command(root: str, python: str) -> list[str]:
    """Runs the job, from the payload's library folder."""
    return [python, "-m", "hookmatrix_cell.runner", f"{root}/{JOB}"]


@dataclass(frozen=True, kw_only=True)
class Exit:
    status: int
    out_of_memory: bool = False
    logs: Mapping[str, bytes] = field(default_factory=dict)
    """The vendor's log files, after a failure."""


@dataclass(frozen=True, kw_only=True)
class Streams:
    """The files of a command's input and output. None means the user's own."""

    stdin: IO[bytes] | None = None
    stdout: IO[bytes] | None = None
    stderr: IO[bytes] | None = None


TERMINAL = Streams()


class Planner(Protocol):
    """Says how a cell is built and started. An engine carries that out, and a dry run prints it.

    Each `folder` is the method's own, for the files that its commands need.
    """

    platform: Platform

    def base(self, cell: Cell) -> Environment: ...

    def build_base(self, cell: Cell, folder: Path) -> Build: ...

    def overlaid(self, cell: Cell, base: Environment, overlay: Overlay, folder: Path) -> Environment: ...

    def build_overlay(self, cell: Cell, base: Environment, overlay: Overlay, folder: Path) -> Build: ...

    def launch(self, launch: Launch, folder: Path) -> Step: ...


class ContainerHost(Protocol):
    """What only a container engine has."""

    @property
    def runtimes(self) -> frozenset[str]: ...

    @property
    def store(self) -> Path | None:
        """The folder of this machine in which the engine keeps its images."""

    def running(self) -> list[Mapping[str, Any]]:
        """The running containers, inspected, that might hold a card."""

    def image_id(self, image: str) -> str | None:
        """None if the engine does not have the image."""

    def push(self, cell: Cell, task: Task) -> None:
        """See to it that the registry has the cell's image."""


class Engine(Protocol):
    @property
    def info(self) -> EngineInfo: ...

    @property
    def planner(self) -> Planner: ...

    @property
    def containers(self) -> ContainerHost | None:
        """None if cells run outside containers, among the host's files."""

    def check(self, cell: Cell) -> None:
        """Raise CellError if the cell cannot work here. This installs nothing."""

    def environment(self, cell: Cell, overlay: Overlay, task: Task) -> AbstractContextManager[Environment]:
        """Reuse, pull or build the cell's environment, and keep it from `clean` while it is in use."""

    def execute(self, launch: Launch, task: Task, out: Lines, err: Lines) -> Exit: ...

    def interact(
        self, launch: Launch, command: Callable[[str, str], Sequence[str]], streams: Streams = TERMINAL
    ) -> int:
        """Run a command, which is made from the payload's place and the cell's Python."""

    def forget_cache(self, environment: Environment) -> None: ...
