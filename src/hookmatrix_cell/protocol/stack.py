"""What a cell tests: a framework on a device, with the user's own back ends and adapter."""

from __future__ import annotations

import difflib
from dataclasses import dataclass, replace
from typing import Any

DEVICES = ("cpu", "cuda", "npu")
_OTHER_WORDS = {"gpu": "cuda", "nvidia": "cuda", "ascend": "npu"}


@dataclass(frozen=True, kw_only=True)
class Stack:
    """The fields are keys of the matrix file, and each is an option of the pytest plugin too."""

    framework: str
    device: str = "cpu"
    device_type: str | None = None
    setup: tuple[str, ...] = ()
    adapter: str | None = None
    extra_modes: tuple[tuple[str, str], ...] = ()
    """The name of each back end, with the mode that it is like."""
    mode_options: tuple[tuple[str, str], ...] = ()
    """For some of those, keywords for torch.compile as a JSON object."""
    slow_modes: tuple[str, ...] = ()
    """The slow modes that were asked for."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Stack:
        """JSON has turned the tuples into lists."""
        stack = cls(**data)
        extra_modes = tuple((name, like) for name, like in stack.extra_modes)
        mode_options = tuple((name, text) for name, text in stack.mode_options)
        return replace(
            stack,
            setup=tuple(stack.setup),
            extra_modes=extra_modes,
            mode_options=mode_options,
            slow_modes=tuple(stack.slow_modes),
        )

    @property
    def computes_on(self) -> str:
        """What the framework calls the device."""
        return self.device_type or self.device

    def options(self) -> list[str]:
        """As arguments for pytest."""
        options = [f"--framework={self.framework}", f"--device={self.device}"]
        if self.device_type:
            options.append(f"--device-type={self.device_type}")
        if self.adapter:
            options.append(f"--adapter={self.adapter}")
        options += [f"--setup={step}" for step in self.setup]
        options += [f"--extra-mode={name}={like}" for name, like in self.extra_modes]
        options += [f"--mode-options={name}={text}" for name, text in self.mode_options]
        options += [f"--slow-mode={name}" for name in self.slow_modes]
        return options


def mistyped_device(name: str) -> str | None:
    """The built-in device that was probably meant. Real names such as xpu and hpu are one letter from cpu."""
    if name in DEVICES:
        return None
    same_letters = [device for device in DEVICES if sorted(device) == sorted(name)]
    nearest = same_letters or difflib.get_close_matches(name, DEVICES, n=1, cutoff=0.75)
    return nearest[0] if nearest else _OTHER_WORDS.get(name)


def check_device_type(device: str, device_type: str | None) -> None:
    """Raise ValueError if a built-in device would stand for another, as an `npu` that computes on the CPU."""
    if device in DEVICES and device_type not in (None, device):
        raise ValueError(
            f'{device} is always of the type {device}; give a device of the type "{device_type}" its own name'
        )
