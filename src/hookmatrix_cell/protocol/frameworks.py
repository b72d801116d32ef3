"""The built-in frameworks, their modes, and the built-in devices."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

EAGER = "eager"
DEVICES = ("cpu", "cuda", "npu")


@dataclass(frozen=True)
class Setting:
    """A documented setting that is not the framework's default. Every report shows those that were in force."""

    name: str
    value: object
    mode: str | None = None
    """The adapter passes it on in this mode. None for one that it makes when it selects the device."""
    devices: tuple[str, ...] = ()


# Reduced precision would hide a wrong value behind a wide tolerance.
_FULL_PRECISION = (Setting("allow_tf32", False, devices=("cuda",)), Setting("allow_hf32", False, devices=("npu",)))


@dataclass(frozen=True, kw_only=True)
class Framework:
    """What is known of a framework without importing it."""

    adapter: str
    """The adapter's class, as `module:name`."""
    compiled: tuple[str, ...] = ()
    """Modes that compile the live model."""
    saved: tuple[str, ...] = ()
    """Modes that write the model to a file and run what is read back."""
    quick: tuple[str, ...] = ()
    """The cheapest compiled modes that capture forward hooks. Cases with many parameters run in these."""
    python: tuple[str, ...] = ()
    """The cheap compiled modes in which a hook keeps its Python side effects."""
    in_new_process: tuple[str, ...] = ()
    """Modes whose compiler keeps state from one model to the next, so that each case needs a process of its own."""
    settings: tuple[Setting, ...] = ()
    plugins: tuple[str, ...] = ()
    """Packages that add a device, and so can change how hooks behave."""
    takes_backends: bool = False
    """Whether its adapter can compile with a back end that the user names."""
    likes: Mapping[str, str] = field(default_factory=dict)
    """For each such extra mode, the mode whose cases and expectations it inherits."""

    @property
    def modes(self) -> tuple[str, ...]:
        return (EAGER, *self.compiled, *self.saved)

    def like(self, mode: str) -> str:
        """The mode itself, unless it is an extra one."""
        return self.likes.get(mode, mode)

    def options(self, mode: str) -> dict[str, Any]:
        """The settings of a mode, by name."""
        return {setting.name: setting.value for setting in self.settings if setting.mode == self.like(mode)}

    def settings_shown(self, device: str, modes: Iterable[str]) -> dict[str, str]:
        shown = {setting.name: str(setting.value) for setting in self.settings if device in setting.devices}
        for mode in modes:
            shown |= {f"{name} ({mode})": str(value) for name, value in self.options(mode).items()}
        return shown

    def with_modes(self, extra_modes: Iterable[tuple[str, str]]) -> Framework:
        likes = dict(extra_modes)

        def widened(family: tuple[str, ...]) -> tuple[str, ...]:
            return (*family, *(name for name, like in likes.items() if like in family))

        return dataclasses.replace(
            self, compiled=widened(self.compiled), quick=widened(self.quick), python=widened(self.python), likes=likes
        )


FRAMEWORKS: dict[str, Framework] = {
    "torch": Framework(
        adapter="hookmatrix_cell.adapters.torch_adapter:TorchAdapter",
        compiled=("aot_eager", "inductor", "fullgraph", "compiled_autograd"),
        quick=("aot_eager",),
        python=("aot_eager", "compiled_autograd"),
        saved=("export", "script", "trace"),
        # A class that TorchScript failed to compile stays half defined, and is found again for a module like it.
        in_new_process=("script",),
        settings=(
            *_FULL_PRECISION,
            Setting("fullgraph", True, "fullgraph"),
            # With dynamic shapes, its default, a graph is made for sizes that no case varies.
            Setting("dynamic", False, "compiled_autograd"),
            # The check runs the model again without gradients, in which no tensor can be hooked.
            Setting("check_trace", False, "trace"),
        ),
        plugins=("torch-npu",),
        takes_backends=True,
    ),
    "paddle": Framework(
        adapter="hookmatrix_cell.adapters.paddle_adapter:PaddleAdapter",
        compiled=("sot", "ast"),
        quick=("sot", "ast"),
        python=("sot",),
        saved=("saved",),
        # Paddle numbers its symbols for the whole process, and their order decides that of some hooks. It also keeps
        # executors, failed traces and a count of code without a graph by address, which a later model may be given.
        in_new_process=("sot", "ast", "saved"),
        settings=(
            _FULL_PRECISION[0],
            # By default SOT runs a model of fewer than ten operations eagerly.
            Setting("MIN_GRAPH_SIZE", 0, "sot"),
        ),
        plugins=("paddle-custom-npu",),
    ),
    "mindspore": Framework(
        adapter="hookmatrix_cell.adapters.mindspore_adapter:MindSporeAdapter",
        compiled=("ast", "bytecode", "graph"),
        quick=("ast",),
        saved=("mindir",),
        settings=(
            *_FULL_PRECISION,
            # After a graph break the rest would run eagerly, and its hooks would pass for compiled ones.
            Setting("fullgraph", True, "bytecode"),
        ),
    ),
    "jittor": Framework(
        adapter="hookmatrix_cell.adapters.jittor_adapter:JittorAdapter",
        compiled=("fused",),
        settings=(
            _FULL_PRECISION[0],
            # Each new mix of fused operations is compiled for seconds. Unfused, all eager cases share a few kernels.
            Setting("no_fuse", 1, EAGER),
        ),
    ),
}
