"""What is known of a framework without importing it."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from hookmatrix_cell.protocol.capabilities import Capability
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.modes import EAGER_MODE, Family, Mode

USUAL_HOOKS = frozenset(
    {Hook.FORWARD_PRE, Hook.FORWARD, Hook.BACKWARD_PRE, Hook.BACKWARD, Hook.TENSOR, Hook.SAVED_TENSORS}
)
NO_TF32 = {"allow_tf32": False}
NO_HF32 = {"allow_hf32": False}
ANY_CARD = "*"
"""In `device_settings`: every device but the CPU."""


@dataclass(frozen=True, kw_only=True)
class Spec:
    name: str
    adapter: str
    """The adapter's class, as `module:name`."""
    source: str | None = None
    """Likewise, the class that writes a hunt's programs."""
    modes: tuple[Mode, ...] = (EAGER_MODE,)
    hooks: frozenset[Hook] = USUAL_HOOKS
    """The kinds that it has. The suite's first cases look for every kind; the others require it."""
    hook_names: Mapping[Hook, str] = field(default_factory=dict)
    """Its own name for a registration, where that is not the usual one."""
    capabilities: frozenset[Capability] = frozenset(Capability)
    device_settings: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """What is set on each device. Reduced precision would hide a wrong value behind a wide tolerance, and an operator
    that falls back to the CPU would pass for the device's. A name that begins with a capital is a variable."""
    plugins: tuple[str, ...] = ()
    """Packages that add a device, and so can change how hooks behave."""
    may_fork: bool = True
    """Whether, on the CPU, a process that has only imported it can be forked."""
    lazy_imports: tuple[str, ...] = ()
    """Modules that it imports on first use, and that each new process would otherwise import again."""

    @property
    def mode_names(self) -> tuple[str, ...]:
        return tuple(mode.name for mode in self.modes)

    def mode(self, name: str) -> Mode:
        return self.modes[self.mode_names.index(name)]

    def modes_in(self, family: Family) -> tuple[str, ...]:
        return tuple(mode.name for mode in self.modes if mode.family is family)

    def has(self, needed: Hook | Capability, mode: Mode = EAGER_MODE) -> bool:
        return needed in self.hooks or needed in self.capabilities - mode.lacks

    def with_modes(self, extra_modes: Iterable[tuple[str, str]]) -> Spec:
        """Add the user's back ends, each with the mode that it is like. Raise ValueError if one cannot be added."""
        likes = [mode.name for mode in self.modes if "backend" in mode.arguments]
        added = []
        for name, like in extra_modes:
            if not likes:
                raise ValueError(f"{self.name} cannot run a compile back end by name; take out its extra modes")
            if name in self.mode_names:
                raise ValueError(f'{self.name} has the mode "{name}" already; name the extra mode after its back end')
            if like not in likes:
                raise ValueError(f'"{name}" cannot be like "{like}"; choose among {", ".join(likes)}')
            model = self.mode(like)
            added.append(
                dataclasses.replace(model, name=name, like=like, arguments={**model.arguments, "backend": name})
            )
        modes = sorted([*self.modes, *added], key=lambda mode: mode.family.value)
        return dataclasses.replace(self, modes=tuple(modes))

    def settings_on(self, device: str) -> dict[str, str]:
        settings = dict(self.device_settings.get(device, {}))
        if device != "cpu":
            settings.update(self.device_settings.get(ANY_CARD, {}))
        return {name: str(value) for name, value in settings.items()}

    def variables_on(self, device: str) -> dict[str, str]:
        """The settings that are environment variables. A value that the user has set stays."""
        settings = self.settings_on(device)
        return {name: os.environ.get(name) or value for name, value in settings.items() if name[0].isupper()}

    def settings_shown(self, device: str, modes: Iterable[str]) -> dict[str, str]:
        shown = self.settings_on(device) | self.variables_on(device)
        for mode in self.modes:
            if mode.name in modes:
                shown |= {f"{name} ({mode.name})": str(value) for name, value in mode.settings.items()}
        return shown
