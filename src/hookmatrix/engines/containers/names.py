"""The names of a cell's images and volumes."""

from __future__ import annotations

from pathlib import Path

from hookmatrix.engines.containers.recipe import PREFIX, Recipe
from hookmatrix.matrix.cell import Cell
from hookmatrix.settings import Settings
from hookmatrix.system.files import short_hash
from hookmatrix.system.platforms import Platform

BUILD_LABEL = "hookmatrix.build"
VOLUME_PREFIX = f"{PREFIX}cache-"


def image_name(cell: Cell, platform: Platform) -> str:
    return cell.filled(arch=platform.machine).image or Recipe.of(cell, platform).image()


def base_names(cell: Cell, settings: Settings) -> list[str]:
    """The names that the cell's base image may have, in the order in which they are tried."""
    image = str(cell.base_image)
    if not settings.base_registry or settings.base_image:
        return [image]
    if "/" in image:
        return [f"{settings.base_registry}/{image}"]
    # A pull-through cache of Docker Hub keeps the official images under library/.
    return [f"{settings.base_registry}/{image}", f"{settings.base_registry}/library/{image}"]


def volume_name(cell: Cell, image_id: str) -> str:
    """Files in the volume belong to the user who wrote them, so each user has a volume."""
    user = f"-{short_hash(cell.user)[:6]}" if cell.user else ""
    return f"{VOLUME_PREFIX}{image_id.removeprefix('sha256:')[:12]}{user}"


def use_lock(locks: Path, image: str) -> Path:
    return locks / f"use-{short_hash(image)}.lock"
