"""Time whole commands in pairs."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = Path(sys.executable).parent


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    cpu_seconds: float


def measure(*command: object, cwd: Path = ROOT, codes: Sequence[int] = (0,), **variables: object) -> Cost:
    """A command that ends otherwise than it should has measured nothing."""
    environ = os.environ | {"NOX_SCRIPT_MODE": "none"} | {name: str(value) for name, value in variables.items()}
    environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=cwd, env=environ, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in codes:
            output.seek(0)
            sys.exit(f"{command} exited with {process.returncode}:\n{output.read()[-3000:].decode(errors='replace')}")
    return Cost(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), usage.ru_utime + usage.ru_stime)


@dataclass(frozen=True)
class Pairs:
    ours: list[float]
    baseline: list[float]

    @classmethod
    def of(cls, count: int, ours: Callable[[], float], baseline: Callable[[], float]) -> Pairs:
        """Each goes first in every other pair, so that a drift in the machine's speed favours neither."""
        pairs = cls([], [])
        for index in range(count):
            for times, run in [(pairs.ours, ours), (pairs.baseline, baseline)][:: -1 if index % 2 else 1]:
                times.append(run())
        return pairs

    @property
    def ratio(self) -> float:
        return statistics.median(a / b for a, b in zip(self.ours, self.baseline, strict=True))

    @property
    def surplus(self) -> float:
        return statistics.median(a - b for a, b in zip(self.ours, self.baseline, strict=True))

    def __str__(self) -> str:
        ours, baseline = map(statistics.median, (self.ours, self.baseline))
        return f"{ours:.2f} s against {baseline:.2f} s: {self.ratio:.2f}x, {self.surplus:+.2f} s, n={len(self.ours)}"


@dataclass(frozen=True)
class Figure:
    work: str
    measured: str
    target: str
    met: bool
