"""The frameworks that the suite can drive. The host imports this module, so it uses the standard library alone."""

from __future__ import annotations

import functools
import importlib
from dataclasses import dataclass

from hookmatrix_cell.adapters.base import EAGER, Adapter, DeviceError, Probe

__all__ = ["DEVICES", "EAGER", "FRAMEWORKS", "Adapter", "DeviceError", "Framework", "Probe", "load"]

DEVICES = ("cpu", "cuda", "npu")


@dataclass(frozen=True, kw_only=True)
class Framework:
    """What is known of a framework without importing it."""

    adapter: str
    """The adapter's class, as `module:name`."""
    compiled: tuple[str, ...] = ()
    """Modes that compile the live model."""
    saved: tuple[str, ...] = ()
    """Modes that write the model to a file and run what is read back."""
    plugins: tuple[str, ...] = ()
    """Packages that add a device, and so can change how hooks behave."""

    @property
    def modes(self) -> tuple[str, ...]:
        return (EAGER, *self.compiled, *self.saved)


FRAMEWORKS: dict[str, Framework] = {
    "torch": Framework(
        adapter="hookmatrix_cell.adapters.torch_adapter:TorchAdapter",
        compiled=("aot_eager", "inductor"),
        saved=("export", "script", "trace"),
        plugins=("torch-npu",),
    ),
    "paddle": Framework(
        adapter="hookmatrix_cell.adapters.paddle_adapter:PaddleAdapter",
        compiled=("sot", "ast"),
        saved=("saved",),
        plugins=("paddle-custom-npu",),
    ),
    "mindspore": Framework(
        adapter="hookmatrix_cell.adapters.mindspore_adapter:MindSporeAdapter",
        compiled=("ast", "bytecode", "graph"),
        saved=("mindir",),
    ),
    "jittor": Framework(adapter="hookmatrix_cell.adapters.jittor_adapter:JittorAdapter"),
}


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
