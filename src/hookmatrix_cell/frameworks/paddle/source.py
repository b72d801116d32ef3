"""Paddle's source text, for hunts and their scripts."""

from __future__ import annotations

import dataclasses
import importlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from hookmatrix_cell.programs import syntax
from hookmatrix_cell.programs.model import Call, Compile, Pass
from hookmatrix_cell.programs.reference.interpreter import Semantics
from hookmatrix_cell.programs.syntax import Syntax, WrittenPass

_CUSTOM_GRADIENT = """\
class Custom(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        return x * 3
    @staticmethod
    def backward(ctx, grad):
        return grad * 5"""


class PaddleSyntax(Syntax):
    imports = "import paddle"
    imports_for: ClassVar[Mapping[str, str]] = {
        "recompute(": "from paddle.distributed.fleet.utils import recompute",
        "psdb.": "from paddle.jit.sot import psdb",
    }
    eager_features = syntax.COMMON_FEATURES | {
        *("saved_tensors", "prepend", "with_kwargs", "always_call", "bare_result"),
        *("tensor_handles", "in_place", "recompute", "reentrant", "inner_no_grad", "optimizer"),
        *("stored_gradients", "twice", "thread", "conversion", "buffer"),
    }
    module_base = "paddle.nn.Layer"
    forward_method = "forward"
    operations: ClassVar[Mapping[str, str]] = {
        "relu": "paddle.nn.functional.relu({0})",
        "transpose": "{0}.transpose([1, 0])",
        "custom": "Custom.apply({0})",
    }
    layers: ClassVar[Mapping[str, str]] = {
        "Linear": "paddle.nn.Linear(2, 2, bias_attr=False)",
        "ReLU": "paddle.nn.ReLU()",
        "Identity": "paddle.nn.Identity()",
        "Sequential": "paddle.nn.Sequential({members})",
    }
    hook_parameters: ClassVar[Mapping[str, str]] = {"accumulate": "", "save_post": "state"}
    contexts: ClassVar[Mapping[str, str]] = {
        "no_grad": "paddle.no_grad()",
        "saved_tensors": "paddle.autograd.saved_tensors_hooks(lambda t: t.numpy(), paddle.to_tensor)",
    }
    routes: ClassVar[Mapping[str, str]] = {
        "recompute": "recompute({module}, {arguments}, use_reentrant=False, preserve_rng_state=False)",
        "reentrant": "recompute({module}, {arguments}, use_reentrant=True, preserve_rng_state=False)",
        "thread": syntax.IN_A_THREAD,
    }
    statements: ClassVar[Mapping[str, str]] = {
        "weight": "self.weight = self.create_parameter({shape})\nself.weight.set_value({tensor})",
        "set_weight": "{weight}.set_value({tensor})",
        "change": "{tensor}.scale_({constant})",
        "needs_gradient": "not {tensor}.stop_gradient",
        "freeze": "{weight}.stop_gradient = {frozen}",
        "train": "{module}.train()",
        "eval": "{module}.eval()",
        "break": "psdb.breakgraph()",
        "conversion": '{module}.to(dtype="float32")',
        "buffer": '{module}.register_buffer("count", {tensor})',
        "optimizer": "optimizer = paddle.optimizer.SGD({rate}, parameters={module}.parameters())",
        "step": "optimizer.step()\noptimizer.clear_grad()",
        "load": "{module}.set_state_dict(saved)",
    }
    custom_gradient = _CUSTOM_GRADIENT
    linear_is_transposed = False

    @property
    def semantics(self) -> Semantics:
        return dataclasses.replace(super().semantics, compiles_in_place=True)

    def tensor(self, values: Any) -> str:
        return f"paddle.to_tensor({values})"

    def input(self, values: Any, *, needs_gradient: bool) -> str:
        if needs_gradient:
            return f"paddle.to_tensor({values}, stop_gradient=False)"
        return self.tensor(values)

    def device_selection(self) -> list[str]:
        if self.device == "cpu":
            return []
        if self.device == "cuda":
            return ['os.environ["NVIDIA_TF32_OVERRIDE"] = "0"', 'paddle.set_device("gpu")']
        return [f'paddle.set_device("{self.device}")']

    def settings(self) -> list[str]:
        return [f'os.environ["{name}"] = "{value}"' for name, value in self.mode.settings.items()]

    def compilation(self, step: Compile, call: Call, name: str, examples: Sequence[Any]) -> list[str]:
        if self.mode.api == "jit.save":
            shapes = [list(np.shape(values)) for values in examples]
            specs = ", ".join(f"paddle.static.InputSpec({shape}, stop_gradient=False)" for shape in shapes)
            return [
                "folder = tempfile.TemporaryDirectory()",
                f'paddle.jit.save({step.module}, folder.name + "/model", input_spec=[{specs}])',
                f'{name} = paddle.jit.load(folder.name + "/model")',
                f"{name}.train()  # or it gives no gradients",
            ]
        if self.mode.api != "to_static":
            return super().compilation(step, call, name, examples)
        option = syntax.keywords(self.mode.arguments)
        if step.through_function:
            return [f"@paddle.jit.to_static({option})", *syntax.calling_function(name, call)]
        return [f"{name} = paddle.jit.to_static({step.module}, {option})"]

    def differentiation(self, step: Pass, body: list[str], loss: str) -> WrittenPass:
        backward, gradients = syntax.backward_pass(step, "paddle.grad")
        return WrittenPass(lines=[*body, f"loss = {loss}", *backward], outputs=step.outputs, gradients=gradients)

    def count_graphs(self, package: Any, variables: Sequence[Any]) -> int:
        if self.is_eager:
            return 0
        if self.saves:
            # Paddle has such a class for each format of its files.
            return sum(type(each).__name__.endswith("TranslatedLayer") for each in variables)
        if not self.mode.arguments["full_graph"]:
            graphs = importlib.import_module("paddle.jit.sot.symbolic.compile_cache").CompileSIRCache().cache.values()
            return sum(graph.partial_program is not None for graph in graphs)
        functions = [*variables, *(each.forward for each in variables if isinstance(each, package.nn.Layer))]
        static_function = package.jit.dy2static.program_translator.StaticFunction
        return sum(each.get_traced_count() for each in functions if isinstance(each, static_function))
