"""torch's source text, for hunts and their scripts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from hookmatrix_cell.programs import syntax
from hookmatrix_cell.programs.model import Call, Compile, HookFunction, ModuleClass, Pass
from hookmatrix_cell.programs.syntax import Syntax, WrittenPass

_CUSTOM_GRADIENT = """\
class Custom(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 3
    @staticmethod
    def backward(ctx, grad):
        return grad * 5"""


class TorchSyntax(Syntax):
    imports = "import torch"
    imports_for: ClassVar[Mapping[str, str]] = {
        "checkpoint(": "from torch.utils.checkpoint import checkpoint",
        "prune.": "from torch.nn.utils import prune",
        "parametrize.": "from torch.nn.utils import parametrize",
    }
    eager_features = syntax.COMMON_FEATURES | {
        *("global", "saved_tensors", "event_arguments"),
        *("prepend", "backward_prepend", "with_kwargs", "always_call", "bare_result", "tensor_handles"),
        *("in_place", "recompute", "reentrant", "inner_no_grad", "inference", "autocast", "optimizer"),
        *("stored_gradients", "twice", "transform", "anomaly_mode", "forward_mode", "thread", "functional_call"),
        *("conversion", "buffer", "pruning", "parametrization", "optimizer_reload"),
    }
    module_base = "torch.nn.Module"
    forward_method = "forward"
    global_hooks = "torch.nn.modules.module"
    operations: ClassVar[Mapping[str, str]] = {"relu": "torch.relu({0})", "custom": "Custom.apply({0})"}
    layers: ClassVar[Mapping[str, str]] = {
        "Linear": "torch.nn.Linear(2, 2, bias=False)",
        "ReLU": "torch.nn.ReLU()",
        "Identity": "torch.nn.Identity()",
        "Sequential": "torch.nn.Sequential({members})",
    }
    contexts: ClassVar[Mapping[str, str]] = {
        "no_grad": "torch.no_grad()",
        "inference": "torch.inference_mode()",
        "autocast": 'torch.autocast("{device}", dtype=torch.bfloat16)',
        "anomaly_mode": "torch.autograd.set_detect_anomaly(True)",
        "forward_mode": "torch.autograd.forward_ad.dual_level()",
        "saved_tensors": "torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach() * 2, lambda t: t / 2)",
    }
    routes: ClassVar[Mapping[str, str]] = {
        "recompute": "checkpoint({module}, {arguments}, use_reentrant=False)",
        "reentrant": "checkpoint({module}, {arguments}, use_reentrant=True)",
        "thread": syntax.IN_A_THREAD,
        "functional_call": "torch.func.functional_call({module}, {{}}, ({arguments},))",
    }
    statements: ClassVar[Mapping[str, str]] = {
        "weight": "self.weight = torch.nn.Parameter({tensor})",
        "set_weight": "{weight}.data = {tensor}",
        "change": "{tensor}.mul_({constant})",
        "needs_gradient": "{tensor}.requires_grad",
        "freeze": "{weight}.requires_grad = {trainable}",
        "train": "{module}.train()",
        "eval": "{module}.eval()",
        "multi_grad": "torch.autograd.graph.register_multi_grad_hook([{target}, {second_target}], {hook})",
        "break": "torch._dynamo.graph_break()",
        "conversion": "{module}.float()",
        "buffer": '{module}.register_buffer("count", {tensor})',
        "pruning": 'prune.identity({module}, "weight")\nprune.remove({module}, "weight")',
        "parametrization": (
            'parametrize.register_parametrization({module}, "weight", torch.nn.Identity())\n'
            'parametrize.remove_parametrizations({module}, "weight", leave_parametrized=False)'
        ),
        "optimizer_reload": "optimizer.load_state_dict(optimizer.state_dict())",
        "optimizer": "optimizer = torch.optim.SGD({module}.parameters(), lr={rate})",
        "step": "optimizer.step()\noptimizer.zero_grad()",
        "load": "{module}.load_state_dict(saved)",
    }
    custom_gradient = _CUSTOM_GRADIENT

    @property
    def _is_torchscript(self) -> bool:
        return self.mode.api.startswith("torch.jit.")

    def tensor(self, values: Any) -> str:
        return self.input(values, needs_gradient=False)

    def input(self, values: Any, *, needs_gradient: bool) -> str:
        arguments = [str(values)]
        if self.device != "cpu":
            arguments.append(f'device="{self.device}"')
        if needs_gradient:
            arguments.append("requires_grad=True")
        return f"torch.tensor({', '.join(arguments)})"

    @property
    def features(self) -> frozenset[str]:
        if self._is_torchscript:
            return super().features - {"custom"}  # TorchScript has no way to save a Python function
        return super().features

    def device_selection(self) -> list[str]:
        return ["import torch_npu"] if self.device == "npu" else []

    @property
    def batch_size(self) -> int:
        return 64 if self.is_eager or self._is_torchscript else 1

    def clean_up(self) -> list[str]:
        if self.is_eager or self._is_torchscript:
            return []
        return ["torch.compiler.reset()"]

    @property
    def annotation_imports(self) -> list[str]:
        if self.mode.api != "torch.jit.script":
            return []
        return ["from typing import Any", "from torch import Tensor"]

    def signature(self, hook: HookFunction, target: ModuleClass | None) -> str:
        if self.mode.api != "torch.jit.script" or hook.kind not in {"forward_pre", "forward"}:
            return super().signature(hook, target)
        # TorchScript takes an argument without an annotation to be a tensor.
        inputs = ["torch.Tensor"] * (len(target.parameters) if target else 1)
        types = {"args": f"tuple[{', '.join(inputs)}]"}
        if target and len(target.returns) > 1:
            holders = {"tuple": "tuple[{0}, {0}]", "list": "list[{0}]", "dict": "dict[int, {0}]"}
            types["output"] = holders[target.packing].format("torch.Tensor")
        return ", ".join(f"{name}: {types[name]}" if name in types else name for name in hook.parameters)

    def result_annotation(self, hook: HookFunction) -> str:
        if self.mode.api != "torch.jit.script" or hook.kind not in {"forward_pre", "forward"}:
            return ""
        if not hook.returns:
            return " -> None"
        # TorchScript infers a forward hook's result, but not a pre-hook's.
        if hook.kind == "forward":
            return ""
        if hook.returns_bare:
            return " -> torch.Tensor"
        return f" -> tuple[{', '.join(['torch.Tensor'] * len(hook.returns))}]"

    def compilation(self, step: Compile, call: Call, name: str, examples: Sequence[Any]) -> list[str]:
        if self.saves:
            return self._saving(step, call, name, examples)
        options = syntax.keywords(self.mode.options)
        if step.through_function:
            return [f"@torch.compile({options})", *syntax.calling_function(name, call)]
        return [f"{name} = torch.compile({step.module}, {options})"]

    def _saving(self, step: Compile, call: Call, name: str, examples: Sequence[Any]) -> list[str]:
        leaves = [self.input(values, needs_gradient=True) for values in examples]
        # The model may change its inputs in place, which a leaf does not allow.
        example = f"({', '.join(f'{leaf}.clone()' for leaf in leaves)},)"
        options = syntax.keywords(self.mode.options)
        load = "torch.jit.load(io.BytesIO(file.getvalue()))"
        match self.mode.api:
            case "torch.export":
                arguments = ", ".join(filter(None, [step.module, example, options]))
                save = f"torch.export.save(torch.export.export({arguments}), file)"
                load = "torch.export.load(io.BytesIO(file.getvalue())).module()"
            case "torch.jit.script":
                save = f"torch.jit.save(torch.jit.script({step.module}), file)"
            case "torch.jit.trace":  # with `strict`, it refuses a model that gives a list or a dict
                save = f"torch.jit.save(torch.jit.trace({step.module}, {example}, {options}, strict=False), file)"
            case _:
                return super().compilation(step, call, name, examples)
        return ["file = io.BytesIO()", save, f"{name} = {load}"]

    def differentiation(self, step: Pass, body: list[str], loss: str) -> WrittenPass:
        if step.method == "transform":
            gradients = [f"grads[{index}]" for index in range(len(step.gradients))]
            names = [given.name for given in step.inputs]
            positions = tuple(names.index(operand) for operand in step.gradients)
            call = f"grads = torch.func.grad(loss_of, {positions})({syntax.input_names(step)})"
            return WrittenPass(lines=[*syntax.loss_function(step, body, loss), call], outputs=(), gradients=gradients)

        backward, gradients = syntax.backward_pass(step, "torch.autograd.grad")
        if self.mode.compiles_only_backward:
            dynamic = self.mode.settings["dynamic"]
            arguments = f"torch.compile({syntax.keywords(self.mode.options)}), dynamic={dynamic}"
            backward = [f"with torch._dynamo.compiled_autograd._enable({arguments}):", *syntax.indented(backward)]
        return WrittenPass(lines=[*body, f"loss = {loss}", *backward], outputs=step.outputs, gradients=gradients)

    def count_graphs(self, package: Any, variables: Sequence[Any]) -> int:
        if self.is_eager:
            return 0
        if self.saves:
            return sum(isinstance(each, package.jit.ScriptModule | package.fx.GraphModule) for each in variables)
        if package._dynamo.config.suppress_errors:
            return 0  # the graph that holds the hook may have failed unseen
        return int(package._dynamo.utils.counters["stats"]["unique_graphs"])
