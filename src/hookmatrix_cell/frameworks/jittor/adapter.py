# mypy: allow-subclassing-any
"""Jittor's objects, for cases."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jittor as jt
from jittor import nn

from hookmatrix_cell.frameworks.base.adapter import Adapter, DeviceError, Function, Gradients, Module, Tensor
from hookmatrix_cell.frameworks.base.lookup import look_up
from hookmatrix_cell.frameworks.jittor.spec import REMOVERS, SPEC
from hookmatrix_cell.frameworks.jittor.symptoms import SYMPTOMS
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.modes import EAGER


class Scale(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        self.weight = weight

    def execute(self, x: Any) -> Any:
        return x * self.weight


class Variadic(nn.Module):
    def __init__(self, body: Function) -> None:
        self.body = body

    def execute(self, *args: Any, **kwargs: Any) -> Any:
        return self.body(*args, **kwargs)


class Pair(nn.Module):
    def __init__(self, first: Module, second: Module) -> None:
        self.first = first
        self.second = second

    def execute(self, x: Any) -> Any:
        return self.second(self.first(x))


class Parent(nn.Module):
    def __init__(self, body: Function, child: Module) -> None:
        self.body = body
        self.child = child

    def execute(self, x: Any) -> Any:
        return self.body(self.child, x)


class CustomGradient(jt.Function):
    def execute(self, x: Tensor, forward: float, backward: float) -> Tensor:
        self.factor = backward
        return x * forward

    def grad(self, grad: Tensor) -> Any:
        return grad * self.factor, None, None


class JittorAdapter(Adapter):
    package = jt
    tensor_type = jt.Var
    module_type = nn.Module
    forward_method = "execute"
    global_hooks = nn
    hook_names = SPEC.hook_names
    symptoms = SYMPTOMS
    keyword_options: ClassVar[Mapping[str, Any]] = {}

    _store: Any = None

    def select_device(self) -> None:
        if self.device == "cpu":
            jt.flags.use_cuda = 0
        elif self.device == "npu":
            # Jittor only warns when its Ascend back end fails to load.
            if not jt.compiler.has_acl:
                raise DeviceError(f"jittor {self.version} did not load its npu back end; check that ccec is on PATH")
            jt.flags.use_acl = 1
            jt.flags.use_cuda = 1
        elif self.device == "cuda":
            if not jt.compiler.has_cuda or jt.compiler.has_acl:
                raise DeviceError(f"jittor {self.version} finds no cuda device; check nvcc_path and the driver")
            os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
            jt.flags.use_tensorcore = 0
            jt.flags.use_cuda = 1
        else:
            raise DeviceError(f'Jittor has no device "{self.device}"; set its device_type to cpu, cuda or npu')

    def device_of(self, tensor: Tensor) -> str:
        # A Var has no location until it is computed.
        tensor.sync()
        location = str(tensor.location())
        if location == "device":
            return "npu" if jt.compiler.has_acl else "cuda"
        return location

    def tensor(self, array: Any) -> Tensor:
        return self.variable(array).stop_grad()

    def numpy(self, tensor: Tensor) -> Any:
        # Reading a Var moves it to the host, so read a copy.
        return tensor.copy().numpy()

    def variable(self, array: Any) -> Tensor:
        return jt.array(array, dtype=str(array.dtype))

    def assign(self, parameter: Tensor, array: Any) -> None:
        parameter.update(self.variable(array))

    def set_trainable(self, parameter: Tensor, trainable: bool) -> None:
        parameter.requires_grad = trainable

    def scale(self, weight: Any) -> Module:
        return Scale(self.variable(weight))

    def linear(self, weight: Any, bias: Any) -> Module:
        layer = nn.Linear(*weight.shape)
        layer.weight, layer.bias = self.variable(weight.T.copy()), self.variable(bias)
        return layer

    def relu(self, inplace: bool) -> Module:
        if not inplace:
            return nn.ReLU()
        look_up(nn, "relu", "inplace")
        return nn.ReLU(inplace=True)

    def sigmoid(self) -> Module:
        return nn.Sigmoid()

    def pair(self, first: Module, second: Module) -> Module:
        return Pair(first, second)

    def sequential(self, modules: Sequence[Module]) -> Module:
        return nn.Sequential(*modules)

    def function(self, body: Function) -> Module:
        return Variadic(body)

    def binary(self, body: Function) -> Module:
        return Variadic(body)

    def variadic(self, body: Function) -> Module:
        return Variadic(body)

    def parent(self, body: Function, child: Module) -> Module:
        return Parent(body, child)

    def custom_gradient(self, forward: float, backward: float) -> Module:
        return Variadic(lambda x: CustomGradient.apply(x, forward, backward))

    def remove(self, kind: Hook, target: Any, handle: Any) -> None:
        if kind in REMOVERS:
            getattr(target, REMOVERS[kind])()
        else:
            super().remove(kind, target, handle)

    def replacing_inputs(self, hook: Function) -> Function:
        @functools.wraps(hook)
        def with_no_keywords(*args: Any) -> Any:
            inputs = hook(*args)
            return None if inputs is None else (inputs, {})

        return with_no_keywords

    @contextlib.contextmanager
    def session(self, mode: str, log: list[str]) -> Iterator[None]:
        self._store = None
        with jt.flag_scope(**self.spec.mode(mode).settings):
            yield

    def compile(self, module: Module, mode: str, example: Sequence[Tensor], folder: Path) -> Function:
        """Jittor needs no call for it: it fuses whatever is still to be computed when a value is read."""
        call: Function = module
        return call

    @contextlib.contextmanager
    def counting_runs(self, mode: str) -> Iterator[None]:
        jt.profiler.start(0, 0)  # no warm-up and no second run
        try:
            yield
            jt.sync_all()
        finally:
            jt.profiler.stop()
        with jt.flag_scope(log_silent=1):
            _, *kernels = jt.profiler.report()
        # A kernel's name lists its operations, from opkey0 on.
        self.compiled_runs += sum("opkey1" in name for name, *_ in kernels)

    def uncompiled(self, mode: str) -> Any:
        return jt.flag_scope(**self.spec.mode(EAGER).settings)

    def mixed_precision_scope(self) -> Any:
        return jt.flag_scope(auto_mixed_precision_level=4)  # prefer float16, except in some operations

    def backward(
        self, call: Function, inputs: Sequence[Tensor], seed: Tensor, weights: Sequence[Tensor], for_inputs: bool
    ) -> Gradients:
        output = call(*inputs)
        leaves = [leaf for leaf in (*inputs, *weights) if leaf.requires_grad]
        grads = dict(zip(map(id, leaves), jt.grad((output * seed).sum(), leaves), strict=True))
        return Gradients(
            output=output, inputs=[grads.get(id(x)) for x in inputs], weights=[grads.get(id(w)) for w in weights]
        )

    def pullback(self, call: Function, x: Tensor) -> Function:
        output = call(x)
        return lambda seed: jt.grad((output * seed).sum(), x, retain_graph=True)

    def second_derivative(self, call: Function, x: Tensor) -> Tensor:
        return jt.grad(jt.grad(call(x).sum(), x).sum(), x)

    def accumulate(self, call: Function, x: Tensor, seed: Tensor) -> None:
        # Gradients are stored by an optimiser, not on the Var.
        if self._store is None:
            self._store = self.sgd(self.parameters(call), rate=0)
        self._store.backward((call(x) * seed).sum())

    def stored_gradient(self, parameter: Tensor) -> Tensor:
        return parameter.opt_grad(self._store)

    def sgd(self, weights: Sequence[Tensor], rate: float) -> Any:
        return nn.SGD(list(weights), rate)

    def train_step(self, optimizer: Any, call: Function, x: Tensor, seed: Tensor) -> None:
        optimizer.step((call(x) * seed).sum())
