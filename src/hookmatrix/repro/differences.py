"""What still sets a second run apart from the recorded one."""

from __future__ import annotations

from collections.abc import Iterator

from hookmatrix.results.comparison import moved_packages
from hookmatrix.results.model import CellResult

_MOST_PACKAGES = 12


def differences(then: CellResult, now: CellResult) -> Iterator[str]:
    def facts(cell: CellResult) -> dict[str, object]:
        return {
            "device": cell.device,
            "card's model": cell.device_name,
            "driver": cell.driver,
            "platform": cell.platform,
            "engine": cell.engine,
            "image": cell.image_id and cell.image_id[:19],
            "base image": cell.image and cell.definition and cell.definition.base_image,
            "Python": cell.python,
            "suite or expectations": cell.suite and cell.suite.hash,
            "variables": cell.definition and cell.definition.env,
            "seed": cell.seed,
            "pytest arguments": cell.pytest_args,
            "installed on top": [install.hash or install.spec for install in cell.installs],
        }

    for (name, before), after in zip(facts(then).items(), facts(now).values(), strict=True):
        if before != after:
            yield f"{name}: {'none' if before is None else before} -> {'none' if after is None else after}"
    moved = moved_packages(then, now)
    yield from map(str, moved[:_MOST_PACKAGES])
    if len(moved) > _MOST_PACKAGES:
        yield f"and {len(moved) - _MOST_PACKAGES} more packages; `hookmatrix diff` lists them"
