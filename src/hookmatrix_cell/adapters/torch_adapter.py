# mypy: allow-subclassing-any
"""PyTorch, with torch-npu for Ascend."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from hookmatrix_cell.adapters.base import Adapter, DeviceError, Function, Gradients, Module, Tensor
from hookmatrix_cell.adapters.lookup import Hook
from hookmatrix_cell.adapters.observing import counted
from hookmatrix_cell.protocol.frameworks import EAGER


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


class TorchAdapter(Adapter):
    package = torch
    tensor_type = torch.Tensor
    module_type = nn.Module
    forward_method = "forward"
    global_hooks = nn.modules.module
    hook_names: ClassVar[Mapping[Hook, str]] = {Hook.BACKWARD_PRE: "register_full_backward_pre_hook"}

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._backends: dict[str, Function] = {}

    def select_device(self) -> None:
        if self.device == "cpu":
            return
        if self.device == "npu":
            importlib.import_module("torch_npu")
        if not getattr(torch, self.device).is_available():
            raise DeviceError(f"torch {self.version} finds no {self.device} device; check its build and the driver")
        if self.device == "npu":
            torch.npu.conv.allow_hf32 = False
            torch.npu.matmul.allow_hf32 = False
        else:
            torch.backends.cudnn.allow_tf32 = False
            torch.backends.cuda.matmul.allow_tf32 = False

    def device_name(self) -> str | None:
        return str(getattr(torch, self.device).get_device_name(0))

    def device_of(self, tensor: Tensor) -> str:
        return str(tensor.device.type)

    def tensor(self, array: Any) -> Tensor:
        return torch.tensor(array, device=self.device)

    def numpy(self, tensor: Tensor) -> Any:
        return tensor.detach().cpu().numpy()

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

    def global_namespace(self, kind: Hook) -> Any:
        of_optimizers = kind in {Hook.GLOBAL_STEP_PRE, Hook.GLOBAL_STEP_POST}
        return importlib.import_module("torch.optim.optimizer") if of_optimizers else self.global_hooks

    def multi_grad_hook(self, tensors: Sequence[Tensor], hook: Function) -> Any:
        return torch.autograd.graph.register_multi_grad_hook(tensors, hook)

    def saved_tensors_hooks(self, pack: Function, unpack: Function) -> Any:
        return torch.autograd.graph.saved_tensors_hooks(pack, unpack)

    @contextlib.contextmanager
    def session(self, mode: str, log: list[str]) -> Iterator[None]:
        try:
            yield
        finally:
            if mode != EAGER:
                torch.compiler.reset()
            if mode == "script":
                # A class that failed to compile stays half defined, and would be found again for a module like it.
                torch.jit._recursive.concrete_type_store = torch.jit._recursive.ConcreteTypeStore()

    def compile(self, module: Module, mode: str, example: Sequence[Tensor], folder: Path) -> Function:
        path = folder / "model.pt2"
        if mode == "export":
            torch.export.save(torch.export.export(module, tuple(example)), path)
            return counted(self, torch.export.load(path).module())
        if mode in {"script", "trace"}:
            if mode == "script":
                torch.jit.save(torch.jit.script(module), path)
            else:
                # The trace's own check reruns the model without gradients, in which no tensor can be hooked.
                torch.jit.save(torch.jit.trace(module, example, check_trace=False), path)
            return counted(self, torch.jit.load(path))

        if mode == "inductor":
            _keep_headers_in_the_cache()

        def backend(graph: Any, inputs: Any) -> Function:
            return counted(self, torch._dynamo.lookup_backend(mode)(graph, inputs))

        # torch shares compiled code between models only if they name the very same backend.
        compiled: Function = torch.compile(module, backend=self._backends.setdefault(mode, backend))
        return compiled

    def autocast(self) -> Any:
        return torch.autocast(self.device, dtype=torch.bfloat16)

    def backward(
        self, call: Function, inputs: Sequence[Tensor], seed: Tensor, weights: Sequence[Tensor], for_inputs: bool
    ) -> Gradients:
        output = call(*inputs)
        (output * seed).sum().backward()
        result = Gradients(output=output, inputs=[x.grad for x in inputs], weights=[w.grad for w in weights])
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


def _keep_headers_in_the_cache() -> None:
    """Inductor precompiles its headers, for seconds, into the temporary folder, which a container does not keep."""
    if cache := os.environ.get("TORCHINDUCTOR_CACHE_DIR"):
        from torch._inductor import codecache

        codecache._HEADER_DIR = f"{cache}/precompiled_headers"
        codecache._HEADER_LOCK_DIR = f"{cache}/precompiled_headers/locks"
