"""Who looks for what runs have left behind."""

from __future__ import annotations

from collections.abc import Iterator

from hookmatrix import engines
from hookmatrix.engines.base import NoEngineError
from hookmatrix.engines.containers.connection import CONNECTIONS
from hookmatrix.engines.containers.housekeeping import ContainerHousekeeper
from hookmatrix.engines.containers.ownership import Owner
from hookmatrix.engines.leftover import Housekeeper
from hookmatrix.engines.local.housekeeping import LocalHousekeeper
from hookmatrix.settings import Settings
from hookmatrix.system.locks import shared_folder


def housekeepers(settings: Settings) -> Iterator[Housekeeper]:
    """One for each place in which a run with these settings may have left something."""
    for name in engines.candidates(settings):
        if name not in CONNECTIONS:
            continue
        try:
            connection = CONNECTIONS[name]()
        except NoEngineError as error:
            if settings.engine != "auto":
                raise engines.no_answer(name, error) from None
        else:
            yield ContainerHousekeeper(connection, Owner(shared_folder(settings.lock_dir)), settings.platform)
    yield LocalHousekeeper(settings)
