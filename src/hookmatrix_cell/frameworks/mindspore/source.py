"""MindSpore's source text, for hunts and their scripts."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from hookmatrix_cell.frameworks.mindspore.spec import TARGETS
from hookmatrix_cell.programs import syntax
from hookmatrix_cell.programs.model import Call, Compile, Pass
from hookmatrix_cell.programs.reference.interpreter import Semantics
from hookmatrix_cell.programs.syntax import Syntax, WrittenPass

_CUSTOM_GRADIENT = """\
class Custom(ms.nn.Cell):
    def construct(self, x):
        return x * 3
    def bprop(self, x, output, grad):
        return (grad * 5,)
custom = Custom()"""


class MindSporeSyntax(Syntax):
    imports = "import mindspore as ms"
    eager_features = syntax.COMMON_FEATURES | {
        *("event_arguments", "prepend", "with_kwargs", "always_call", "bare_result", "tensor_handles"),
        *("saved_tensors", "in_place", "reentrant", "set_grad", "custom_module"),
    }
    module_base = "ms.nn.Cell"
    forward_method = "construct"
    operations: ClassVar[Mapping[str, str]] = {
        "relu": "ms.ops.relu({0})",
        "detach": "ms.ops.stop_gradient({0})",
        "transpose": "{0}.transpose(1, 0)",
        "custom": "custom({0})",
        "hook_operator": "ms.ops.InsertGradientOf({hook})({0})",
    }
    layers: ClassVar[Mapping[str, str]] = {
        "Linear": "ms.nn.Dense(2, 2, has_bias=False)",
        "Custom": "Custom()",
        "ReLU": "ms.nn.ReLU()",
        "Identity": "ms.nn.Identity()",
        "Sequential": "ms.nn.SequentialCell([{members}])",
    }
    contexts: ClassVar[Mapping[str, str]] = {
        "no_grad": "ms._no_grad()",
        "saved_tensors": "ms.saved_tensors_hooks(lambda t: t.asnumpy(), ms.Tensor)",
    }
    routes: ClassVar[Mapping[str, str]] = {"reentrant": "ms.recompute({module}, {arguments})"}
    statements: ClassVar[Mapping[str, str]] = {
        "weight": "self.weight = ms.Parameter({tensor})",
        "set_weight": "{weight}.set_data({tensor})",
        # On the CPU, `mul_` leaves the tensor as it was.
        "change": "{tensor}.copy_({tensor} * {constant})",
        "freeze": "{weight}.requires_grad = {trainable}",
        "train": "{module}.set_train(True)",
        "eval": "{module}.set_train(False)",
        "set_grad": "{module}.set_grad()",
        "load": "{module}.load_state_dict(saved)",
    }
    custom_gradient = _CUSTOM_GRADIENT

    @property
    def features(self) -> frozenset[str]:
        if self.semantics.compiles:
            # `ms.recompute` is for PyNative mode only.
            return super().features - {"reentrant"}
        return super().features

    @property
    def semantics(self) -> Semantics:
        # A MindIR file runs only in graph mode.
        in_graph_mode = self.mode.api in {"GRAPH_MODE", "export"}
        return dataclasses.replace(super().semantics, compiles_whole_pass=in_graph_mode, differentiates_functions=True)

    def input(self, values: Any, *, needs_gradient: bool) -> str:
        # What is differentiated is chosen later, by `ms.grad`.
        return self.tensor(values)

    def tensor(self, values: Any) -> str:
        tensor = f"ms.Tensor({values}, ms.float32)"
        # A new tensor stays on the host until an operator needs it.
        return tensor if self.device == "cpu" else f'{tensor}.move_to("{TARGETS.get(self.device, self.device)}")'

    def device_selection(self) -> list[str]:
        return [] if self.device == "cpu" else [f'ms.set_device("{TARGETS.get(self.device, self.device)}")']

    def clean_up(self) -> list[str]:
        return ["ms.set_context(mode=ms.PYNATIVE_MODE)"] if self.semantics.compiles_whole_pass else []

    def compilation(self, step: Compile, call: Call, name: str, examples: Sequence[Any]) -> list[str]:
        if self.mode.api == "GRAPH_MODE":
            return ["ms.set_context(mode=ms.GRAPH_MODE)", f"{name} = {step.module}"]
        if self.mode.api == "export":
            inputs = ", ".join(map(self.tensor, examples))
            return [
                "ms.set_context(mode=ms.GRAPH_MODE)",
                "folder = tempfile.TemporaryDirectory()",
                f'ms.export({step.module}, {inputs}, file_name=folder.name + "/m", file_format="MINDIR")',
                f'{name} = ms.nn.GraphCell(ms.load(folder.name + "/m.mindir"))',
            ]
        if self.mode.api in {"jit", "jit by bytecode"}:
            return [f"@ms.jit({syntax.keywords(self.mode.options)})", *syntax.calling_function(name, call)]
        return super().compilation(step, call, name, examples)

    def differentiation(self, step: Pass, body: list[str], loss: str) -> WrittenPass:
        names = [given.name for given in step.inputs]
        inputs = [operand for operand in step.gradients if operand in names]
        weights = [operand for operand in step.gradients if operand not in names]
        positions = tuple(names.index(operand) for operand in inputs)
        options = [str(positions[0]) if len(positions) == 1 else str(positions or None)]
        if weights:
            options.append(f"[{', '.join(weights)}]")
        results = "grads"
        if step.outputs:
            options.append("has_aux=True")
            results = "grads, outputs"
        function = f"ms.grad(loss_of, {', '.join(options)})"
        if step.method == "second_order":
            function = f"ms.grad({function}, {options[0]})"

        of_inputs, of_weights = ("grads[0]", "grads[1]") if inputs and weights else ("grads", "grads")
        gradients = {operand: f"{of_weights}[{index}]" for index, operand in enumerate(weights)}
        for index, operand in enumerate(inputs):
            gradients[operand] = of_inputs if len(inputs) == 1 else f"{of_inputs}[{index}]"
        definition = syntax.loss_function(step, body, ", ".join([loss, *step.outputs]))
        return WrittenPass(
            lines=[*definition, f"{results} = {function}({syntax.input_names(step)})"],
            outputs=[f"outputs[{index}]" for index in range(len(step.outputs))],
            gradients=[gradients[operand] for operand in step.gradients],
        )

    def count_graphs(self, package: Any, variables: Sequence[Any]) -> int:
        if self.is_eager:
            return 0
        if self.mode.api == "jit by bytecode":
            functions = [each.__wrapped__ for each in variables if hasattr(each, "__wrapped_by_jit__")]
            records = [package._c_expression.get_code_extra(function) or {} for function in functions]
            return sum(record["compile_count_"] for record in records if record.get("stat") == "GRAPH_CALLABLE")
        of_functions = len(sys.modules[package.jit.__module__].ms_compile_cache)
        of_cells = sum(len(each.compile_cache) for each in variables if isinstance(each, package.nn.Cell))
        return of_functions + of_cells
