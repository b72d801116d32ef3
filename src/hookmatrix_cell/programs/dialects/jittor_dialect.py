"""Jittor."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from hookmatrix_cell.programs.dialects import base
from hookmatrix_cell.programs.dialects.base import Syntax, WrittenPass
from hookmatrix_cell.programs.model import Pass

_CUSTOM_GRADIENT = """\
class Custom(jt.Function):
    def execute(self, x):
        return x * 3
    def grad(self, grad):
        return None if grad is None else grad * 5"""

# Registering gives no handle: the module has a method that removes its hook of each kind.
_REMOVERS = {
    "forward_pre": "remove_pre_forward_hook",
    "forward": "remove_forward_hook",
    "backward_pre": "remove_output_backward_hook",
    "backward": "remove_backward_hook",
}


class JittorSyntax(Syntax):
    framework = "jittor"
    # Importing Jittor can start a pool of compilers, which a forked process would wait on for ever.
    modules_to_preload = ()
    imports = "import jittor as jt"
    eager_features = base.COMMON_FEATURES | {"backward_pre", "backward", "inner_no_grad"}
    module_base = "jt.nn.Module"
    forward_method = "execute"
    operations: ClassVar[Mapping[str, str]] = {
        "relu": "jt.nn.relu({0})",
        "sign": "jt.nn.sign({0})",
        "transpose": "{0}.transpose(1, 0)",
        "custom": "Custom.apply({0})",
    }
    layers: ClassVar[Mapping[str, str]] = {
        "Linear": "jt.nn.Linear(2, 2, bias=False)",
        "ReLU": "jt.nn.ReLU()",
        "Identity": "jt.nn.Identity()",
        "Sequential": "jt.nn.Sequential({members})",
    }
    registrations: ClassVar[Mapping[str, str]] = {
        "forward_pre": "{target}.register_pre_forward_hook({hook})",
        "forward": "{target}.register_forward_hook({hook})",
        "backward_pre": "{target}.register_output_backward_hook({hook})",
        "backward": "{target}.register_backward_hook({hook})",
        "tensor": "{target}.register_hook({hook})",
    }
    hook_parameters: ClassVar[Mapping[str, str]] = {"backward_pre": "grad_output"}
    contexts: ClassVar[Mapping[str, str]] = {"no_grad": "jt.no_grad()"}
    statements: ClassVar[Mapping[str, str]] = {
        "weight": "self.weight = {tensor}",
        "set_weight": "{weight} = {tensor}",
        "freeze": "{weight}.requires_grad = {trainable}",
        "train": "{module}.train()",
        "eval": "{module}.eval()",
    }
    custom_gradient = _CUSTOM_GRADIENT

    def tensor(self, values: Any) -> str:
        return f"jt.float32({values})"

    def input(self, values: Any, *, needs_gradient: bool) -> str:
        tensor = self.tensor(values)
        return tensor if needs_gradient else f"{tensor}.stop_grad()"

    @property
    def can_be_searched(self) -> bool:
        # With fusion, each new program would wait seconds for kernels of its own.
        return self.is_eager

    def settings(self) -> list[str]:
        return ["jt.flags.no_fuse = 1  # or each new program waits for a kernel of its own"]

    def device_selection(self) -> list[str]:
        lines = []
        if self.device == "npu":
            lines.append("jt.flags.use_acl = 1")
        if self.device != "cpu":
            lines.append("jt.flags.use_cuda = 1")
        return lines

    def pre_hook_result(self, result: str) -> str:
        return f"{result}, {{}}"

    def removal(self, handle: str, kind: str, target: str | None) -> str:
        return f"{target}.{_REMOVERS[kind]}()"

    def differentiation(self, step: Pass, body: list[str], loss: str) -> WrittenPass:
        wanted = ", ".join(step.gradients)
        backward = [f"grads = jt.grad({loss}, [{wanted}])"]
        if step.method == "second_order":
            backward.append(f"grads = jt.grad(grads[0].sum(), [{wanted}])")
        gradients = [f"grads[{index}]" for index in range(len(step.gradients))]
        return WrittenPass(lines=[*body, *backward], outputs=step.outputs, gradients=gradients)
