"""What every adapter offers."""

from __future__ import annotations

import abc
from dataclasses import dataclass
from typing import Any, ClassVar

from hookmatrix_cell.adapters.drivers import driver_version

EAGER = "eager"


class DeviceError(RuntimeError):
    """The framework cannot use the device that was asked for."""


@dataclass(frozen=True, kw_only=True)
class Probe:
    """What one real operation showed. `device` is the kind of device on which its result lay."""

    version: str
    location: str
    device: str
    device_name: str | None
    driver: str | None


class Adapter(abc.ABC):
    package: ClassVar[Any]

    def __init__(self, device: str) -> None:
        self.device = device
        self.select_device()

    @property
    def version(self) -> str:
        return str(self.package.__version__)

    def probe(self) -> Probe:
        import numpy as np

        result = self.tensor(np.array([1, 2], dtype="float32")) * 3.0
        device = self.device_of(result)
        values = self.numpy(result).tolist()
        if values != [3, 6]:
            raise DeviceError(f"[1, 2] * 3 gave {values} on {device}; check the framework's build and the driver")
        return Probe(
            version=self.version,
            location=self.package.__file__,
            device=device,
            device_name=None if device == "cpu" else self.device_name(),
            driver=driver_version(device),
        )

    @abc.abstractmethod
    def select_device(self) -> None: ...

    @abc.abstractmethod
    def device_name(self) -> str | None: ...

    @abc.abstractmethod
    def device_of(self, tensor: Any) -> str: ...

    @abc.abstractmethod
    def tensor(self, array: Any) -> Any: ...

    @abc.abstractmethod
    def numpy(self, tensor: Any) -> Any: ...
