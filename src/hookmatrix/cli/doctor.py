"""`hookmatrix doctor`."""

from __future__ import annotations

import argparse
import shutil
from collections.abc import Iterator, Sequence

from rich.filesize import decimal

from hookmatrix.devices import device_of
from hookmatrix.engines import Connector
from hookmatrix.errors import CellError, ExitCode, UnavailableError
from hookmatrix.matrix import load_cells
from hookmatrix.matrix.cell import Cell
from hookmatrix.mirrors.discovery import user_sources
from hookmatrix.run import capacity
from hookmatrix.run.availability import admit, card_host, host_warnings
from hookmatrix.run.progress import say
from hookmatrix.settings import Settings
from hookmatrix.system.locks import shared_folder
from hookmatrix.system.redaction import redact
from hookmatrix_cell.protocol import machine

Rows = Iterator[tuple[str, object]]


def run(options: argparse.Namespace, settings: Settings) -> ExitCode:
    cells = load_cells(settings)
    connector = Connector(settings, say)
    obstacles = {cell.id: _obstacle(cell, settings, connector) for cell in cells}
    runnable = [cell for cell in cells if not obstacles[cell.id]]
    warnings = list(_warnings(runnable, settings, connector))
    sections = {
        "Machine": _machine(settings, connector),
        "Cards": _cards(cells, settings),
        "Mirrors": _mirrors(settings),
        "Cells": ((name, obstacle or "can run") for name, obstacle in obstacles.items()),
    }
    if warnings:
        sections["Warnings"] = iter(warnings)
    for title, rows in sections.items():
        print(title)
        print(redact("\n".join(f"  {name:<16} {value}" for name, value in rows if value)) or "  nothing to show")
    return ExitCode.COULD_NOT_RUN if all(obstacles.values()) else ExitCode.OK


def _machine(settings: Settings, connector: Connector) -> Rows:
    yield "matrix", settings.matrix_file
    folders = {"results": settings.out, "cache": settings.cache}
    try:
        engine = connector.engine()
        yield "engine", engine.info.description
        store = engine.containers and engine.containers.store
        if store and store.exists():
            folders["engine's store"] = store
    except CellError as error:
        yield "engine", error
    yield "cores", f"{machine.cores()}, for {capacity.default_jobs()} cells at once"
    yield "locks", shared_folder(settings.lock_dir)
    for name, folder in folders.items():
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        yield name, f"{folder}, {decimal(shutil.disk_usage(existing).free)} free"


def _cards(cells: Sequence[Cell], settings: Settings) -> Rows:
    host = card_host(settings)
    for name, cell in {cell.device: cell for cell in cells}.items():
        try:
            cards = device_of(cell).cards(cell, host)
        except UnavailableError as error:
            yield name, error
            continue
        if cards:
            yield name, f"cards {' '.join(map(str, cards))}; driver {device_of(cell).driver(host) or 'unknown'}"


def _mirrors(settings: Settings) -> Rows:
    sources = user_sources()
    yield "index", "none" if sources.no_index else sources.index or "the default"
    yield "extra indexes", " ".join(sources.extra_indexes)
    yield "find-links", " ".join(sources.find_links)
    yield "trusted hosts", " ".join(sources.trusted_hosts)
    yield "CA bundle", sources.ca_bundle
    yield from sources.proxies.items()
    for name in ("apt_mirror", "conda_mirror", "registry", "base_registry", "base_image", "build_network"):
        yield name.replace("_", " "), getattr(settings, name)
    yield from (("note", note) for note in sources.notes)


def _warnings(cells: Sequence[Cell], settings: Settings, connector: Connector) -> Rows:
    """Each one once, with the cells that it is about."""
    about: dict[str, list[str]] = {}
    for cell in cells:
        for warning in host_warnings(cell, settings, connector.engine()):
            about.setdefault(warning, []).append(cell.id)
    for warning, names in about.items():
        yield " ".join(names), warning


def _obstacle(cell: Cell, settings: Settings, connector: Connector) -> str | None:
    try:
        admit(cell, settings, connector)
    except CellError as error:
        return "cannot run: " + str(error).partition("\n")[0]
    return None
