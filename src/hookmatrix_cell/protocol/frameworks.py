"""The built-in frameworks, their modes, and the built-in devices."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

EAGER = "eager"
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
    quick: tuple[str, ...] = ()
    """The cheapest compiled modes that capture forward hooks. Cases with many parameters run in these."""
    python: tuple[str, ...] = ()
    """The cheap compiled modes in which a hook keeps its Python side effects."""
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
        plugins=("torch-npu",),
        takes_backends=True,
    ),
    "paddle": Framework(
        adapter="hookmatrix_cell.adapters.paddle_adapter:PaddleAdapter",
        compiled=("sot", "ast"),
        quick=("sot", "ast"),
        python=("sot",),
        saved=("saved",),
        plugins=("paddle-custom-npu",),
    ),
    "mindspore": Framework(
        adapter="hookmatrix_cell.adapters.mindspore_adapter:MindSporeAdapter",
        compiled=("ast", "bytecode", "graph"),
        quick=("ast",),
        saved=("mindir",),
    ),
    "jittor": Framework(adapter="hookmatrix_cell.adapters.jittor_adapter:JittorAdapter"),
}
