"""A device that the matrix file defines."""

from __future__ import annotations

from hookmatrix.devices.cpu import Cpu


class Custom(Cpu):
    """Without cards it needs no more of the host than the processor does."""
