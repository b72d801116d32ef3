"""Where a cell runs: docker, podman, venv or host."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence

from hookmatrix.engines.base import Engine, NoEngineError
from hookmatrix.errors import CellError
from hookmatrix.settings import Settings

# Each engine is imported when it is asked for: the Docker SDK alone takes as long as the rest of the start-up.


def _docker(settings: Settings) -> Engine:
    from hookmatrix.engines.containers.connection import Connection
    from hookmatrix.engines.containers.engine import ContainerEngine

    return ContainerEngine(Connection(), settings)


def _podman(settings: Settings) -> Engine:
    from hookmatrix.engines.containers.connection import PodmanConnection
    from hookmatrix.engines.containers.engine import ContainerEngine

    return ContainerEngine(PodmanConnection(), settings)


def _venv(settings: Settings) -> Engine:
    from hookmatrix.engines.local.venv import VenvEngine

    return VenvEngine(settings)


def _host(settings: Settings) -> Engine:
    from hookmatrix.engines.local.host import HostEngine

    return HostEngine(settings)


ENGINES: dict[str, Callable[[Settings], Engine]] = {"docker": _docker, "podman": _podman, "venv": _venv, "host": _host}
CONTAINER_ENGINES = ("docker", "podman")


def connect(settings: Settings, say: Callable[[str], None]) -> Engine:
    """The engine that the settings name. Only `auto` ever falls back, and it says so."""
    silent = []
    for name in _candidates(settings):
        try:
            return ENGINES[name](settings)
        except NoEngineError as error:
            silent.append(f"{name}: {error}")
    if settings.engine != "auto":
        raise CellError(f"the engine does not answer ({silent[0]}); start it, or choose another with --engine")
    say(f"no container engine answers ({'; '.join(silent)}), so cells run in virtual environments")
    return _venv(settings)


def answering(settings: Settings) -> Iterator[Engine]:
    """The engines that the settings allow and that answer, with no falling back."""
    for name in _candidates(settings):
        with contextlib.suppress(NoEngineError):
            yield ENGINES[name](settings)


def all_in_use(settings: Settings) -> list[Engine]:
    """The engines that runs with these settings may have left something in."""
    if settings.engine != "auto":
        return [connect(settings, print)]
    return [*answering(settings), _venv(dataclasses.replace(settings, platform=None))]


def _candidates(settings: Settings) -> Sequence[str]:
    return CONTAINER_ENGINES if settings.engine == "auto" else [settings.engine]
