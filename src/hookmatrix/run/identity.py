"""A run's id, which also tells when it began."""

from __future__ import annotations

import datetime
import os
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class RunId:
    began: float
    token: str

    def __str__(self) -> str:
        return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(self.began))}-{self.token}"

    @property
    def started(self) -> str:
        """When the run began, in the form that a result has."""
        return datetime.datetime.fromtimestamp(self.began, datetime.timezone.utc).isoformat(timespec="seconds")

    @classmethod
    def new(cls) -> RunId:
        return cls(time.time(), os.urandom(4).hex())
