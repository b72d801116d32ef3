"""The frameworks that the suite can drive."""

from __future__ import annotations

import functools
import importlib

from hookmatrix_cell.adapters.base import Adapter, DeviceError, Probe
from hookmatrix_cell.protocol.frameworks import DEVICES, EAGER, FRAMEWORKS, Framework

__all__ = ["DEVICES", "EAGER", "FRAMEWORKS", "Adapter", "DeviceError", "Framework", "Probe", "load"]


@functools.cache
def load(framework: str, device: str) -> Adapter:
    """Import the framework, select the device and switch reduced-precision float32 (TF32, HF32) off."""
    if framework not in FRAMEWORKS:
        raise ValueError(f'unknown framework "{framework}"; choose one of {", ".join(FRAMEWORKS)}')
    if device not in DEVICES:
        raise ValueError(f'unknown device "{device}"; choose one of {", ".join(DEVICES)}')
    module, _, name = FRAMEWORKS[framework].adapter.partition(":")
    adapter: Adapter = getattr(importlib.import_module(module), name)(device)
    return adapter
