# mypy: allow-subclassing-any
"""torch's objects, for cases."""

from __future__ import annotations

import contextlib
import copy
import datetime
import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import checkpoint

from hookmatrix_cell.frameworks.base.adapter import Adapter, DeviceError, Function, Gradients, Module, Tensor
from hookmatrix_cell.frameworks.base.blame import private_names
from hookmatrix_cell.frameworks.base.loopback import use_loopback
from hookmatrix_cell.frameworks.base.observing import counted
from hookmatrix_cell.frameworks.torch.proof import counting_graphs
from hookmatrix_cell.frameworks.torch.spec import SPEC
from hookmatrix_cell.frameworks.torch.symptoms import SYMPTOMS
from hookmatrix_cell.protocol.hook_kinds import Event, Hook
from hookmatrix_cell.protocol.modes import EAGER, Family, Mode

_GLOBAL_HOOKS = re.compile(r"_global_\w*hooks")
_COLLECTIVES = {"cpu": "gloo", "cuda": "nccl", "npu": "hccl"}


# TorchScript reads annotations, and takes an argument without one to be a tensor.
class Scale(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * self.weight


class Unary(nn.Module):
    def __init__(self, body: Function) -> None:
        super().__init__()
        self.body = body

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x)


class Binary(nn.Module):
    def __init__(self, body: Function) -> None:
        super().__init__()
        self.body = body

    def forward(self, x: Any, other: Any) -> Any:
        return self.body(x, other)


class Variadic(nn.Module):
    def __init__(self, body: Function) -> None:
        super().__init__()
        self.body = body

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.body(*args, **kwargs)


class Pair(nn.Module):
    def __init__(self, first: Module, second: Module) -> None:
        super().__init__()
        self.first = first
        self.second = second

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(x))


class Parent(nn.Module):
    def __init__(self, body: Function, child: Module) -> None:
        super().__init__()
        self.body = body
        self.child = child

    def forward(self, x: torch.Tensor) -> Any:
        return self.body(self.child, x)


class Recomputed(nn.Module):
    def __init__(self, child: Module) -> None:
        super().__init__()
        self.child = child

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return checkpoint(self.child, *args, use_reentrant=False, **kwargs)


class CustomGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, forward: float, backward: float) -> Tensor:
        ctx.factor = backward
        return x * forward

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return grad * ctx.factor, None, None


class TorchAdapter(Adapter):
    package = torch
    tensor_type = torch.Tensor
    module_type = nn.Module
    forward_method = "forward"
    global_hooks = nn.modules.module
    hook_names = SPEC.hook_names
    symptoms = SYMPTOMS

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._outputs_are_reused = False
        self._replayed_weights: list[Tensor] = []

    def select_device(self) -> None:
        if self.device == "npu":
            importlib.import_module("torch_npu")
        if not self._ask_device("is_available", default=True):
            raise DeviceError(f"torch {self.version} finds no {self.device} device; check its build and the driver")
        if self.device == "npu":
            torch.npu.conv.allow_hf32 = False
            torch.npu.matmul.allow_hf32 = False
        if self.device == "cuda":
            torch.backends.cudnn.allow_tf32 = False
            torch.backends.cuda.matmul.allow_tf32 = False

    def _ask_device(self, name: str, *arguments: Any, default: Any = None) -> Any:
        """Call a function of `torch.<device>`. Some devices, such as lazy, have no such module."""
        function = getattr(getattr(torch, self.device, None), name, None)
        return function(*arguments) if function else default

    def device_name(self) -> str | None:
        name = self._ask_device("get_device_name", 0)
        return name and str(name)

    def device_of(self, tensor: Tensor) -> str:
        return str(tensor.device.type)

    def tensor(self, array: Any) -> Tensor:
        return torch.tensor(array, device=self.device)

    def numpy(self, tensor: Tensor) -> Any:
        # Sharing memory with NumPy would forbid resizing it, which sharding relies on.
        return tensor.detach().cpu().clone().numpy()

    def as_float32(self, tensor: Tensor) -> Tensor:
        return tensor.float()

    def as_bfloat16(self, tensor: Tensor) -> Tensor:
        return tensor.bfloat16()

    def variable(self, array: Any) -> Tensor:
        return self.tensor(array).requires_grad_()

    def assign(self, parameter: Tensor, array: Any) -> None:
        parameter.data = self.tensor(array)

    def set_trainable(self, parameter: Tensor, trainable: bool) -> None:
        parameter.requires_grad = trainable

    def scale(self, weight: Any) -> Module:
        return Scale(self.tensor(weight))

    def linear(self, weight: Any, bias: Any) -> Module:
        layer = nn.Linear(*weight.shape, device=self.device)
        self.assign(layer.weight, weight.T.copy())
        self.assign(layer.bias, bias)
        return layer

    def relu(self, inplace: bool) -> Module:
        return nn.ReLU(inplace=inplace)

    def sigmoid(self) -> Module:
        return nn.Sigmoid()

    def pair(self, first: Module, second: Module) -> Module:
        return Pair(first, second)

    def sequential(self, modules: Sequence[Module]) -> Module:
        return nn.Sequential(*modules)

    def function(self, body: Function) -> Module:
        return Unary(body)

    def binary(self, body: Function) -> Module:
        return Binary(body)

    def variadic(self, body: Function) -> Module:
        return Variadic(body)

    def parent(self, body: Function, child: Module) -> Module:
        return Parent(body, child)

    def recomputed(self, child: Module, reentrant: bool) -> Module:
        return Parent(lambda module, x: checkpoint(module, x, use_reentrant=reentrant), child)

    def recomputed_whole(self, module: Module) -> Module:
        return Recomputed(module)

    def custom_gradient(self, forward: float, backward: float) -> Module:
        return Unary(lambda x: CustomGradient.apply(x, forward, backward))

    def global_namespace(self, kind: Hook) -> Any:
        if kind.event is Event.STEP:
            return importlib.import_module("torch.optim.optimizer")
        return self.global_hooks

    def multi_grad_hook(self, tensors: Sequence[Tensor], hook: Function) -> Any:
        return torch.autograd.graph.register_multi_grad_hook(tensors, hook)

    def saved_tensors_hooks(self, pack: Function, unpack: Function) -> Any:
        return torch.autograd.graph.saved_tensors_hooks(pack, unpack)

    @contextlib.contextmanager
    def session(self, mode: str, log: list[str]) -> Iterator[None]:
        self._outputs_are_reused = self.spec.mode(mode).reuses_outputs
        self._replayed_weights = []
        try:
            with contextlib.ExitStack() as stack:
                if self.spec.mode(mode).compiles_only_backward:
                    stack.enter_context(self._compiled_autograd(self.spec.mode(mode)))
                yield
        finally:
            if mode != EAGER:
                torch.compiler.reset()
            # Removing a global hook that takes keywords leaves its flag, and torch then acts as if it had a hook.
            if any(value for name, value in vars(self.global_hooks).items() if _GLOBAL_HOOKS.match(name)):
                self.is_spoilt = True

    def counting_runs(self, mode: str) -> contextlib.AbstractContextManager[Any]:
        chosen = self.spec.mode(mode)
        if chosen.family is not Family.COMPILED:
            return contextlib.nullcontext()
        if chosen.reuses_outputs:
            for weight in self._replayed_weights:
                weight.grad = self._kept(weight.grad)
            # cudagraph_mark_step_begin, or torch-npu's like of it. Without it, a model that is never
            # differentiated would warm up for ever.
            with private_names():
                getattr(torch.compiler, f"{self.device}graph_mark_step_begin")()
        return counting_graphs(self, chosen)

    def _kept(self, value: Any) -> Any:
        """Results that outlive the next run. torch tells the users of CUDA graphs to clone them."""
        if self._outputs_are_reused:
            return pytree.tree_map_only(torch.Tensor, torch.clone, value)
        return value

    def _compiled_autograd(self, mode: Mode) -> Any:
        """A context in which each backward pass is compiled, hooks and all."""
        compiler = self._compile(None, mode)
        dynamic = mode.settings["dynamic"]
        with private_names():
            return importlib.import_module("torch._dynamo.compiled_autograd")._enable(compiler, dynamic=dynamic)

    def uncompiled(self, mode: str) -> Any:
        if not self.spec.mode(mode).compiles_only_backward:
            return contextlib.nullcontext()
        with private_names():
            return importlib.import_module("torch._dynamo.compiled_autograd")._disable()

    def check_backends(self) -> None:
        for mode in self.spec.modes:
            if not mode.is_extra:
                continue
            backend = mode.options["backend"]
            if backend not in torch.compiler.list_backends(exclude_tags=()):
                raise ValueError(
                    f'torch.compile has no back end "{backend}"; name the module that registers it under `setup`, '
                    f"or give the mode a `backend` among {', '.join(torch.compiler.list_backends())}"
                )
            try:
                self._compile(nn.Identity(), mode)
            except RuntimeError as error:
                cause = str(error).partition(", known options")[0]  # there are hundreds
                raise ValueError(
                    f'torch.compile refuses the options of "{mode.name}" ({cause}); correct them'
                ) from None

    def _compile(self, module: Module | None, mode: Mode) -> Function:
        # torch.compile takes some keys out of the `options` that it is given.
        compiled: Function = torch.compile(module, **copy.deepcopy(mode.options))
        return compiled

    def compile(self, module: Module, mode: str, example: Sequence[Tensor], folder: Path) -> Function:
        path = folder / "model.pt2"
        chosen = self.spec.mode(mode)
        match chosen.api:
            case "torch.compile":
                compiled = self._compile(module, chosen)
                if chosen.reuses_outputs:
                    self._replayed_weights += module.parameters()
                    return lambda *args, **kwargs: self._kept(compiled(*args, **kwargs))
                return compiled
            case "compiled_autograd":  # the session compiles each backward pass
                eager: Function = module
                return eager
            case "torch.export" | "AOTInductor":
                return self.save_with_keywords(module, mode, example, {}, folder)
            case "torch.jit.script":
                torch.jit.save(torch.jit.script(module), path)
                return counted(self, torch.jit.load(path))
            case "torch.jit.trace":
                torch.jit.save(torch.jit.trace(module, example, **chosen.options), path)
                return counted(self, torch.jit.load(path))
        return super().compile(module, mode, example, folder)

    def save_with_keywords(
        self, module: Module, mode: str, example: Sequence[Tensor], keywords: Mapping[str, Any], folder: Path
    ) -> Function:
        path = folder / "model.pt2"
        chosen = self.spec.mode(mode)
        if chosen.api not in ("torch.export", "AOTInductor"):
            return super().save_with_keywords(module, mode, example, keywords, folder)
        program = torch.export.export(module, tuple(example), dict(keywords), **chosen.options)
        if chosen.api == "torch.export":
            torch.export.save(program, path)
            return counted(self, torch.export.load(path).module())
        inductor = importlib.import_module("torch._inductor")
        inductor.aoti_compile_and_package(program, package_path=str(path))
        return counted(self, inductor.aoti_load_package(str(path)))

    def forget_compiled(self, mode: str) -> None:
        if self.spec.mode(mode).api == "torch.compile":
            torch.compiler.reset()

    def is_tracing(self) -> bool:
        return bool(torch.compiler.is_dynamo_compiling())

    def copied(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.detach().clone()
        if isinstance(value, dict):
            return {key: self.copied(item) for key, item in value.items()}
        if isinstance(value, tuple):
            return tuple(self.copied(item) for item in value)
        if isinstance(value, list):
            return [self.copied(item) for item in value]
        return value

    def autocast(self) -> Any:
        return torch.autocast(self.device, dtype=torch.bfloat16)

    def backward(
        self, call: Function, inputs: Sequence[Tensor], seed: Tensor, weights: Sequence[Tensor], for_inputs: bool
    ) -> Gradients:
        output = call(*inputs)
        (output * seed).sum().backward()
        input_gradients = self._kept([x.grad for x in inputs])
        weight_gradients = self._kept([weight.grad for weight in weights])
        result = Gradients(output=output, inputs=input_gradients, weights=weight_gradients)
        for leaf in (*inputs, *weights):
            leaf.grad = None
        return result

    def pullback(self, call: Function, x: Tensor) -> Function:
        output = call(x)
        return lambda seed: torch.autograd.grad(output, x, seed, retain_graph=True)[0]

    def second_derivative(self, call: Function, x: Tensor) -> Tensor:
        (first,) = torch.autograd.grad(call(x).sum(), x, create_graph=True)
        return torch.autograd.grad(first.sum(), x)[0]

    def sgd(self, weights: Sequence[Tensor], rate: float) -> Any:
        return torch.optim.SGD(weights, lr=rate)

    def train_step(self, optimizer: Any, call: Function, x: Tensor, seed: Tensor) -> None:
        self.accumulate(call, x, seed)
        optimizer.step()
        optimizer.zero_grad()

    def card_count(self) -> int:
        return int(self._ask_device("device_count", default=1))

    @contextlib.contextmanager
    def joined(self, rank: int, meeting_place: Path) -> Iterator[None]:
        use_loopback()
        if self.device != "cpu":
            self._ask_device("set_device", rank)
        torch.distributed.init_process_group(
            _COLLECTIVES.get(self.device) or torch.distributed.get_default_backend_for_device(self.device),
            init_method=(meeting_place / "store").as_uri(),
            rank=rank,
            world_size=2,
            timeout=datetime.timedelta(hours=1),  # the parent keeps the time
        )
        try:
            yield
        finally:
            torch.distributed.destroy_process_group()

    def has_joined(self) -> bool:
        return bool(torch.distributed.is_initialized())

    def sum_over_ranks(self, tensor: Tensor) -> Tensor:
        torch.distributed.all_reduce(tensor)
        return tensor

    def replicated(self, module: Module) -> Module:
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)

    def sharded(self, module: Module) -> Module:
        """As is usual, each block in a list or a sequence is sharded by itself, and then the model."""
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard

        mesh = init_device_mesh(self.device, (2,))
        for block in _blocks_in(module):
            fully_shard(block, mesh=mesh)
        return fully_shard(module, mesh=mesh)

    def gathered(self, tensor: Tensor) -> Tensor:
        return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def _blocks_in(module: Module) -> Iterator[Module]:
    """The members with weights of the outermost lists and sequences."""
    for child in module.children():
        is_member = isinstance(module, nn.ModuleList | nn.Sequential)
        if not is_member or isinstance(child, nn.ModuleList | nn.ModuleDict):
            yield from _blocks_in(child)
        elif list(child.parameters()):
            yield child
