"""A run's id, which also tells when it began."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class RunId:
    began: float
    token: str

    def __str__(self) -> str:
        return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(self.began))}-{self.token}"

    @classmethod
    def new(cls) -> RunId:
        return cls(time.time(), os.urandom(4).hex())
