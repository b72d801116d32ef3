"""PyTorch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from hookmatrix_cell.programs.dialects import base
from hookmatrix_cell.programs.dialects.base import Syntax, WrittenPass
from hookmatrix_cell.programs.model import INPUTS, Call, Compile, HookFunction, ModuleClass, Pass
from hookmatrix_cell.programs.reference.interpreter import Semantics

_CUSTOM_GRADIENT = """\
class Custom(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 3
    @staticmethod
    def backward(ctx, grad):
        return grad * 5"""

_GLOBAL = "torch.nn.modules.module.register_module"
_COMPILED_AUTOGRAD = 'with torch._dynamo.compiled_autograd._enable(torch.compile(backend="{}")):'


class TorchSyntax(Syntax):
    framework = "torch"
    modules_to_preload = ("torch", "torch._dynamo", "torch._functorch.aot_autograd")
    imports = "import torch"
    imports_for: ClassVar[Mapping[str, str]] = {
        "checkpoint(": "from torch.utils.checkpoint import checkpoint",
        "prune.": "from torch.nn.utils import prune",
        "parametrize.": "from torch.nn.utils import parametrize",
    }
    eager_features = base.COMMON_FEATURES | {
        *("backward_pre", "backward", "accumulate", "node_pre", "multi_grad", "global", "saved_tensors"),
        *("save_pre", "save_post", "load_pre", "load_post", "step_pre", "step_post", "event_arguments"),
        *("prepend", "backward_prepend", "with_kwargs", "always_call", "bare_result", "tensor_handles"),
        *("in_place", "recompute", "reentrant", "inner_no_grad", "inference", "autocast", "optimizer"),
        *("stored_gradients", "twice", "transform", "anomaly_mode", "forward_mode", "thread", "functional_call"),
        *("conversion", "buffer", "pruning", "parametrization", "optimizer_reload"),
    }
    module_base = "torch.nn.Module"
    forward_method = "forward"
    operations: ClassVar[Mapping[str, str]] = {"relu": "torch.relu({0})", "custom": "Custom.apply({0})"}
    layers: ClassVar[Mapping[str, str]] = {
        "Linear": "torch.nn.Linear(2, 2, bias=False)",
        "ReLU": "torch.nn.ReLU()",
        "Identity": "torch.nn.Identity()",
        "Sequential": "torch.nn.Sequential({members})",
    }
    registrations: ClassVar[Mapping[str, str]] = {
        "forward_pre": "{target}.register_forward_pre_hook({hook})",
        "forward": "{target}.register_forward_hook({hook})",
        "backward_pre": "{target}.register_full_backward_pre_hook({hook})",
        "backward": "{target}.register_full_backward_hook({hook})",
        "global forward_pre": _GLOBAL + "_forward_pre_hook({hook})",
        "global forward": _GLOBAL + "_forward_hook({hook})",
        "global backward_pre": _GLOBAL + "_full_backward_pre_hook({hook})",
        "global backward": _GLOBAL + "_full_backward_hook({hook})",
        "tensor": "{target}.register_hook({hook})",
        "node_pre": "{target}.grad_fn.register_prehook({hook})",
        "multi_grad": "torch.autograd.graph.register_multi_grad_hook([{target}, {second_target}], {hook})",
        "accumulate": "{target}.register_post_accumulate_grad_hook({hook})",
        "save_pre": "{target}.register_state_dict_pre_hook({hook})",
        "save_post": "{target}.register_state_dict_post_hook({hook})",
        "load_pre": "{target}.register_load_state_dict_pre_hook({hook})",
        "load_post": "{target}.register_load_state_dict_post_hook({hook})",
        "step_pre": "{target}.register_step_pre_hook({hook})",
        "step_post": "{target}.register_step_post_hook({hook})",
    }
    hook_parameters: ClassVar[Mapping[str, str]] = {"load_pre": "module, state, prefix, *rest"}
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
        "thread": base.IN_A_THREAD,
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

    def compiler_features(self) -> set[str]:
        if self.like == "compiled_autograd":
            return set()
        if self.like == "fullgraph":
            return {"eager_calls"}
        return {"eager_calls", "graph_break"}

    @property
    def semantics(self) -> Semantics:
        # Compiled autograd compiles the backward pass alone.
        return Semantics() if self.like == "compiled_autograd" else super().semantics

    @property
    def _backend(self) -> str:
        return "aot_eager" if self.mode in {"fullgraph", "compiled_autograd"} else self.mode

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
        if self.mode in {"script", "trace"}:
            return super().features - {"custom"}  # TorchScript has no way to save a Python function
        return super().features

    def device_selection(self) -> list[str]:
        return ["import torch_npu"] if self.device == "npu" else []

    @property
    def batch_size(self) -> int:
        return 64 if self.mode in {"eager", "script", "trace"} else 1

    def clean_up(self) -> list[str]:
        if self.is_eager or self.mode in {"script", "trace"}:
            return []
        return ["torch.compiler.reset()"]

    def signature(self, hook: HookFunction, target: ModuleClass | None) -> str:
        if self.mode != "script" or hook.kind not in {"forward_pre", "forward"}:
            return super().signature(hook, target)
        # TorchScript takes an argument without an annotation to be a tensor.
        inputs = ["torch.Tensor"] * (len(target.parameters) if target else 1)
        types = {"args": f"tuple[{', '.join(inputs)}]"}
        if target and len(target.returns) > 1:
            holders = {"tuple": "tuple[{0}, {0}]", "list": "list[{0}]", "dict": "dict[int, {0}]"}
            types["output"] = holders[target.packing].format("torch.Tensor")
        return ", ".join(f"{name}: {types[name]}" if name in types else name for name in hook.parameters)

    def result_annotation(self, hook: HookFunction) -> str:
        if self.mode != "script" or hook.kind not in {"forward_pre", "forward"}:
            return ""
        if not hook.returns:
            return " -> None"
        # TorchScript infers a forward hook's result, but not a pre-hook's.
        if hook.kind == "forward":
            return ""
        if hook.returns_bare:
            return " -> torch.Tensor"
        return f" -> tuple[{', '.join(['torch.Tensor'] * len(hook.returns))}]"

    def compilation(self, step: Compile, call: Call, name: str) -> list[str]:
        if self.saves:
            return self._saving(step, call, name)
        options = f'backend="{self._backend}"'
        if self.like == "fullgraph":
            options += ", fullgraph=True"
        if step.through_function:
            return [f"@torch.compile({options})", *base.calling_function(name, call)]
        return [f"{name} = torch.compile({step.module}, {options})"]

    def _saving(self, step: Compile, call: Call, name: str) -> list[str]:
        leaves = [self.input(INPUTS[index], needs_gradient=True) for index in range(len(call.arguments))]
        # The model may change its inputs in place, which a leaf does not allow.
        example = f"({', '.join(f'{leaf}.clone()' for leaf in leaves)},)"
        if self.mode == "export":
            save = f"torch.export.save(torch.export.export({step.module}, {example}), file)"
            load = "torch.export.load(io.BytesIO(file.getvalue())).module()"
        else:
            recorded = f"torch.jit.script({step.module})"
            if self.mode == "trace":
                # The trace's own check reruns the model without gradients, in which no tensor can be hooked.
                recorded = f"torch.jit.trace({step.module}, {example}, check_trace=False, strict=False)"
            save = f"torch.jit.save({recorded}, file)"
            load = "torch.jit.load(io.BytesIO(file.getvalue()))"
        return ["file = io.BytesIO()", save, f"{name} = {load}"]

    def differentiation(self, step: Pass, body: list[str], loss: str) -> WrittenPass:
        if step.method == "transform":
            gradients = [f"grads[{index}]" for index in range(len(step.gradients))]
            names = [given.name for given in step.inputs]
            positions = tuple(names.index(operand) for operand in step.gradients)
            call = f"grads = torch.func.grad(loss_of, {positions})({base.input_names(step)})"
            return WrittenPass(lines=[*base.loss_function(step, body, loss), call], outputs=(), gradients=gradients)

        backward, gradients = base.backward_pass(step, "torch.autograd.grad")
        if self.like == "compiled_autograd":
            backward = [_COMPILED_AUTOGRAD.format(self._backend), *base.indented(backward)]
        return WrittenPass(lines=[*body, f"loss = {loss}", *backward], outputs=step.outputs, gradients=gradients)

    def count_graphs(self, package: Any, variables: Sequence[Any]) -> int:
        if self.is_eager:
            return 0
        if self.saves:
            return sum(isinstance(each, package.jit.ScriptModule | package.fx.GraphModule) for each in variables)
        if package._dynamo.config.suppress_errors:
            return 0  # the graph that holds the hook may have failed unseen
        return int(package._dynamo.utils.counters["stats"]["unique_graphs"])
