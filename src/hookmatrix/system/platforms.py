"""Operating systems and architectures, spelled `linux/amd64` as engines spell them."""

from __future__ import annotations

import platform
from dataclasses import dataclass

_SYSTEMS = {"linux": "linux", "macos": "macos", "darwin": "macos"}
_ARCHITECTURES = {"amd64": "amd64", "x86_64": "amd64", "x86-64": "amd64", "arm64": "arm64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Platform:
    system: str
    architecture: str

    def __str__(self) -> str:
        return f"{self.system}/{self.architecture}"

    @property
    def machine(self) -> str:
        """The architecture as `uname -m` prints it."""
        arm = "arm64" if self.system == "macos" else "aarch64"
        return {"amd64": "x86_64", "arm64": arm}.get(self.architecture, self.architecture)

    @classmethod
    def of(cls, system: str, machine: str) -> Platform:
        system, machine = system.lower(), machine.lower()
        return cls(_SYSTEMS.get(system, system), _ARCHITECTURES.get(machine, machine))

    @classmethod
    def host(cls) -> Platform:
        return cls.of(platform.system(), platform.machine())

    @classmethod
    def parse(cls, text: str) -> Platform:
        """Read a user's platform. An architecture alone means Linux."""
        system, _, machine = text.lower().rpartition("/")
        if (system or "linux") not in _SYSTEMS or machine not in _ARCHITECTURES:
            raise ValueError(f'unknown platform "{text}"; use linux/amd64, linux/arm64, macos/amd64 or macos/arm64')
        return cls.of(system or "linux", machine)
