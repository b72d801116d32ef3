"""Whether a cell's CUDA build suits a GPU and its driver. The build's label is all that is known before the pull.

The architectures are those of https://github.com/pytorch/pytorch/blob/main/RELEASE.md#pytorch-cuda-support-matrix.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from hookmatrix.matrix.cell import Cell

_TURING = (7, 5)
_BLACKWELL = (10, 0)
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
"""For each major version of CUDA."""


@dataclass(frozen=True)
class CudaBuild:
    requirement: str
    cuda: tuple[int, int]

    @classmethod
    def of(cls, cell: Cell) -> CudaBuild | None:
        """The build that the cell's framework is pinned to, as in torch==2.16.0+cu132."""
        if cell.image or not cell.packages:
            return None
        match = re.fullmatch(r"[^;]*\+cu(\d\d)(\d)", cell.packages[0])
        if not match:
            return None
        return cls(match[0], (int(match[1]), int(match[2])))

    def card_problem(self, capability: str) -> str | None:
        """Why the build has no code for a card of this compute capability, such as "9.0", and what to take instead."""
        match = re.fullmatch(r"(\d+)\.(\d+)", capability)
        if not match:
            return None
        architecture = (int(match[1]), int(match[2]))
        problem = f"{self.requirement} has no code for a GPU of compute capability {capability}"
        if self.cuda >= (13, 0) and architecture < _TURING:
            return f"{problem}; it needs a build for CUDA 12.6, of which torch 2.14 has the last"
        # These builds hold no PTX either, from which the driver could compile.
        if self.cuda < (12, 8) and architecture >= _BLACKWELL:
            return f"{problem}; it needs a build for CUDA 13"
        return None

    def driver_problem(self, driver: str) -> str | None:
        installed = driver.partition(".")[0]
        needed = _OLDEST_DRIVER.get(self.cuda[0], 0)
        if not installed.isdecimal() or int(installed) >= needed:
            return None
        return (
            f"{self.requirement} needs the NVIDIA driver {needed} or later, and this host has {driver}; "
            "update it, or take a build for an older CUDA"
        )
