"""A dry run: the steps that a run would execute, whether or not the engine and the device are here."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence

from hookmatrix import engines
from hookmatrix.devices import device_of
from hookmatrix.devices.base import Host
from hookmatrix.engines.base import Launch, Planner
from hookmatrix.errors import UnavailableError
from hookmatrix.run.availability import card_host
from hookmatrix.run.preparation import PreparedCell
from hookmatrix.settings import Settings


def shell_script(cells: Sequence[PreparedCell], settings: Settings) -> str:
    planner, engine = engines.engine_for_dry_run(settings)
    host = card_host(settings, engine)
    return "\n\n".join("\n".join(_lines(prepared, planner, host, settings)) for prepared in cells)


def _lines(prepared: PreparedCell, planner: Planner, host: Host, settings: Settings) -> Iterator[str]:
    prepared = prepared.without_secrets()
    cell = prepared.cell.filled(arch=planner.platform.machine)
    device = device_of(cell)
    yield f"# {cell.id}: {cell.description}"
    if not cell.supports(planner.platform):
        yield f"# It has no wheels for {planner.platform}."
    environment = planner.base(cell)
    try:
        if environment.image:
            device.check_image(cell)
    except UnavailableError as error:
        yield f"# It has {str(error).splitlines()[0]}."
    try:
        cards = device.cards(cell, host)[: cell.card_count + prepared.spare_cards]
    except UnavailableError as error:
        cards = device.examples(cell)
        yield f"# Shown for card {' '.join(map(str, cards))}, although {error}."

    folder = settings.cache / "dry-run" / cell.id
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    builds = [planner.build_base(cell, folder / "base")]
    if prepared.overlay:
        builds.append(planner.build_overlay(cell, environment, prepared.overlay, folder / "overlay"))
        environment = planner.overlaid(cell, environment, prepared.overlay, folder / "overlay")
    payload = prepared.payload(len(cards), events=False)
    launch = Launch(cell=cell, environment=environment, payload=payload, access=device.access(cards, cell, host))

    yield from dict.fromkeys(f"# {note}" for build in builds for note in build.notes)
    yield from (step.shell_line() for build in builds for step in build.steps)
    yield planner.launch(launch, folder / "payload").shell_line()
