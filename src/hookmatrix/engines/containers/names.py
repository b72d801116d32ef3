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


def base_name(cell: Cell, settings: Settings) -> str:
    if settings.base_registry and not settings.base_image:
        return f"{settings.base_registry}/{cell.base_image}"
    return str(cell.base_image)


def volume_name(cell: Cell, image_id: str) -> str:
    """Files in the volume belong to the user who wrote them, so each user has a volume."""
    user = f"-{short_hash(cell.user)[:6]}" if cell.user else ""
    return f"{VOLUME_PREFIX}{image_id.removeprefix('sha256:')[:12]}{user}"


def use_lock(locks: Path, image: str) -> Path:
    return locks / f"use-{short_hash(image)}.lock"
