"""When an overlay serves again, and how many are kept."""

from __future__ import annotations

from hookmatrix.matrix.cell import Cell
from hookmatrix.mirrors.discovery import user_sources
from hookmatrix.mirrors.wheels import Target, state_of
from hookmatrix.payload.installs import Overlay
from hookmatrix.system.files import short_hash
from hookmatrix.system.platforms import Platform

KEPT_OVERLAYS = 4
"""For each framework and device."""


def overlay_key(overlay: Overlay, cell: Cell, platform: Platform, below: object) -> str:
    """`below` stands for the contents of the environment that the overlay goes on."""
    sources = state_of(user_sources(), Target(platform, cell.python))
    return short_hash([below, overlay.hash, sources])
