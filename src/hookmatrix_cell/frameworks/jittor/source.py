"""Jittor's source text, for hunts and their scripts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from hookmatrix_cell.frameworks.jittor.spec import REMOVERS
from hookmatrix_cell.programs import syntax
from hookmatrix_cell.programs.model import Pass
from hookmatrix_cell.programs.syntax import Syntax, WrittenPass
from hookmatrix_cell.protocol.hook_kinds import Hook

_CUSTOM_GRADIENT = """\
class Custom(jt.Function):
    def execute(self, x):
        return x * 3
    def grad(self, grad):
        return None if grad is None else grad * 5"""


class JittorSyntax(Syntax):
    imports = "import jittor as jt"
    eager_features = syntax.COMMON_FEATURES | {"inner_no_grad"}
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
        return [f"jt.flags.{name} = {value}" for name, value in self.mode.settings.items()]

    def device_selection(self) -> list[str]:
        lines = []
        if self.device == "npu":
            lines.append("jt.flags.use_acl = 1")
        if self.device != "cpu":
            lines.append("jt.flags.use_cuda = 1")
        return lines

    def pre_hook_result(self, result: str) -> str:
        return f"{result}, {{}}"

    def removal(self, handle: str, kind: Hook, target: str | None) -> str:
        return f"{target}.{REMOVERS[kind]}()"

    def differentiation(self, step: Pass, body: list[str], loss: str) -> WrittenPass:
        wanted = ", ".join(step.gradients)
        backward = [f"grads = jt.grad({loss}, [{wanted}])"]
        if step.method == "second_order":
            backward.append(f"grads = jt.grad(grads[0].sum(), [{wanted}])")
        gradients = [f"grads[{index}]" for index in range(len(step.gradients))]
        return WrittenPass(lines=[*body, *backward], outputs=step.outputs, gradients=gradients)
