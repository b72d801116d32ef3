"""The frameworks, their modes and the devices that the suite can drive."""

from __future__ import annotations

from dataclasses import dataclass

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

    @property
    def modes(self) -> tuple[str, ...]:
        return (EAGER, *self.compiled, *self.saved)


FRAMEWORKS: dict[str, Framework] = {
    "torch": Framework(
        adapter="hookmatrix_cell.adapters.torch_adapter:TorchAdapter",
        compiled=("aot_eager", "inductor", "fullgraph", "compiled_autograd"),
        quick=("aot_eager",),
        python=("aot_eager", "compiled_autograd"),
        saved=("export", "script", "trace"),
        plugins=("torch-npu",),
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
