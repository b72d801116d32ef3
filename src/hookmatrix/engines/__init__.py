"""Where a cell runs: docker, podman, venv or host."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence

from hookmatrix.engines.base import Engine, NoEngineError, Planner
from hookmatrix.errors import CellError
from hookmatrix.settings import Settings

CONTAINER_ENGINES = ("docker", "podman")


def open_engine(name: str, settings: Settings) -> Engine:
    """Raise NoEngineError if it does not answer."""
    # Imported on demand: the Docker SDK alone takes as long as the rest of the start-up.
    if name in CONTAINER_ENGINES:
        from hookmatrix.engines.containers.connection import CONNECTIONS
        from hookmatrix.engines.containers.engine import ContainerEngine

        return ContainerEngine(CONNECTIONS[name](), settings)

    from hookmatrix.engines.local.host import HostEngine
    from hookmatrix.engines.local.venv import VenvEngine

    return {"venv": VenvEngine, "host": HostEngine}[name](settings)


def candidates(settings: Settings) -> Sequence[str]:
    """The engines to try, before `auto` falls back."""
    return CONTAINER_ENGINES if settings.engine == "auto" else [settings.engine]


def no_answer(name: str, error: NoEngineError) -> CellError:
    return CellError(f"the engine does not answer ({name}: {error}); start it, or choose another with --engine")


class Connector:
    """Connects on first use, and once only, whether or not that works. Only `auto` falls back, and it says so."""

    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        self._settings = settings
        self._say = say
        self._connecting = threading.Lock()
        self._answer: Engine | CellError | None = None

    def engine(self) -> Engine:
        with self._connecting:
            if self._answer is None:
                self._answer = self._connect()
        if isinstance(self._answer, CellError):
            raise self._answer
        return self._answer

    def _connect(self) -> Engine | CellError:
        silent = []
        for name in candidates(self._settings):
            try:
                return open_engine(name, self._settings)
            except NoEngineError as error:
                if self._settings.engine != "auto":
                    return no_answer(name, error)
                silent.append(f"{name}: {error}")
            except CellError as error:
                return error
        self._say(f"no container engine answers ({'; '.join(silent)}), so cells run in virtual environments")
        return open_engine("venv", self._settings)


def engine_for_dry_run(settings: Settings) -> tuple[Planner, Engine | None]:
    """The planner and the engine that a run would use. If no engine answers, the commands are for a container."""
    for name in candidates(settings):
        try:
            engine = open_engine(name, settings)
        except NoEngineError:
            continue
        return engine.planner, engine

    from hookmatrix.engines.containers.planner import ContainerPlanner

    return ContainerPlanner.without_engine(candidates(settings)[0], settings), None
