"""What is known of a framework without importing it."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hookmatrix_cell.protocol.capabilities import Capability
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.modes import EAGER_MODE, Family, Mode
from hookmatrix_cell.protocol.stack import Stack

USUAL_HOOKS = frozenset(
    {Hook.FORWARD_PRE, Hook.FORWARD, Hook.BACKWARD_PRE, Hook.BACKWARD, Hook.TENSOR, Hook.SAVED_TENSORS}
)
NO_TF32 = {"allow_tf32": False}
NO_HF32 = {"allow_hf32": False}
ANY_CARD = "*"
"""In `device_settings`: every device but the CPU."""
_COMPILING_BY_NAME = ("torch.compile", "compiled_autograd")
_COMPILE_KEYWORDS = {"backend": str, "mode": str, "dynamic": bool, "options": dict}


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

    def lineage(self, name: str) -> tuple[str, ...]:
        """A mode's name, then that of the mode which it is like, and so on."""
        like = self.mode(name).like
        if like is None:
            return (name,)
        return (name, *self.lineage(like))

    def on(self, stack: Stack) -> Spec:
        """With the modes that exist on a stack, the user's too. Raise ValueError if one of those cannot be added."""
        options = dict(stack.mode_options)
        for name in options:
            if name not in dict(stack.extra_modes):
                raise ValueError(f'"{name}" is no extra mode; add it as one, or take out its options')
        # An extra mode may take the place of a variant, such as npu, but not of a mode that others inherit from.
        replaced = [mode.name for mode in self.modes if mode.like and mode.name in dict(stack.extra_modes)]
        kept = [mode for mode in self.modes if mode.name not in replaced and not _why_absent(mode, stack)]
        added = [self._extra_mode(name, like, options.get(name, "{}"), kept) for name, like in stack.extra_modes]
        modes = sorted([*kept, *added], key=lambda mode: mode.family.value)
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

    def why_absent(self, name: str, stack: Stack) -> str | None:
        """For a built-in mode that a stack lacks: the cause and the next step."""
        if name not in self.mode_names or name in dict(stack.extra_modes):
            return None
        return _why_absent(self.mode(name), stack)

    def _extra_mode(self, name: str, like: str, options: str, built_in: Iterable[Mode]) -> Mode:
        likes = [mode.name for mode in built_in if mode.api in _COMPILING_BY_NAME]
        if not likes:
            raise ValueError(f"{self.name} cannot run a compile back end by name; take out its extra modes")
        if name in self.mode_names and self.mode(name).like is None:
            raise ValueError(f'{self.name} has the mode "{name}" already; name the extra mode after its back end')
        if like not in likes:
            raise ValueError(f'"{name}" cannot be like "{like}"; choose among {", ".join(likes)}')
        model = self.mode(like)
        keywords = _compile_keywords(name, options)
        backend = keywords.get("backend", name)
        if backend != model.arguments["backend"]:
            model = dataclasses.replace(model, arguments={}, proof=None)  # those belong to the other back end
        return dataclasses.replace(
            model,
            name=name,
            like=like,
            is_extra=True,
            arguments={**model.arguments, "backend": backend},
            settings={**model.settings, **keywords},
        )

    def settings_shown(self, device: str, modes: Iterable[str]) -> dict[str, str]:
        shown = self.settings_on(device) | self.variables_on(device)
        for mode in self.modes:
            if mode.name in modes:
                shown |= {f"{name} ({mode.name})": str(value) for name, value in mode.settings.items()}
        return shown


def _why_absent(mode: Mode, stack: Stack) -> str | None:
    if mode.devices and stack.computes_on not in mode.devices:
        devices = " or ".join(mode.devices)
        return f'the mode "{mode.name}" exists only on {devices}; leave it out on {stack.device}'
    if mode.is_slow and mode.name not in stack.slow_modes:
        return f'the mode "{mode.name}" is slow, and runs only on request; list it under the cell\'s `modes`'
    return None


def _compile_keywords(name: str, text: str) -> dict[str, Any]:
    try:
        keywords = json.loads(text)
    except ValueError:
        keywords = None
    if not isinstance(keywords, dict):
        raise ValueError(f'the options of "{name}" are no JSON object; write one such as {{"dynamic": true}}')
    for key, value in keywords.items():
        if not isinstance(value, _COMPILE_KEYWORDS.get(key, ())):
            choices = ", ".join(f"{known} ({kind.__name__})" for known, kind in _COMPILE_KEYWORDS.items())
            raise ValueError(f'"{name}" cannot have {key} = {value!r}; choose among {choices}')
    return keywords
