# mypy: allow-subclassing-any
"""Paddle's objects, for cases."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import paddle
from paddle import nn

from hookmatrix_cell.frameworks.base.adapter import Adapter, DeviceError, Function, Gradients, Module, Tensor
from hookmatrix_cell.frameworks.base.blame import private_names
from hookmatrix_cell.frameworks.base.loopback import agreed_ports, use_loopback
from hookmatrix_cell.frameworks.base.observing import counted, counting_calls
from hookmatrix_cell.frameworks.paddle.spec import SPEC
from hookmatrix_cell.frameworks.paddle.symptoms import SYMPTOMS

_PLACES = {"cpu": "cpu", "cuda": "gpu:0"}
_COLLECTIVES = {"cpu": "gloo", "cuda": "nccl", "xpu": "bkcl"}
_CUSTOM_DEVICE_COLLECTIVES = "xccl"


class Scale(nn.Layer):
    def __init__(self, weight: Any) -> None:
        super().__init__()
        self.weight = self.create_parameter(list(weight.shape), dtype=str(weight.dtype))
        self.weight.set_value(weight)

    def forward(self, x: Any) -> Any:
        return x * self.weight


class Unary(nn.Layer):
    def __init__(self, body: Function) -> None:
        super().__init__()
        self.body = body

    def forward(self, x: Any) -> Any:
        return self.body(x)


class Binary(nn.Layer):
    def __init__(self, body: Function) -> None:
        super().__init__()
        self.body = body

    def forward(self, x: Any, other: Any) -> Any:
        return self.body(x, other)


class Variadic(nn.Layer):
    def __init__(self, body: Function) -> None:
        super().__init__()
        self.body = body

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.body(*args, **kwargs)


class Pair(nn.Layer):
    def __init__(self, first: Module, second: Module) -> None:
        super().__init__()
        self.first = first
        self.second = second

    def forward(self, x: Any) -> Any:
        return self.second(self.first(x))


class Parent(nn.Layer):
    def __init__(self, body: Function, child: Module) -> None:
        super().__init__()
        self.body = body
        self.child = child

    def forward(self, x: Any) -> Any:
        return self.body(self.child, x)


class Recomputed(nn.Layer):
    def __init__(self, child: Module) -> None:
        super().__init__()
        self.child = child

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        recompute = paddle.distributed.fleet.utils.recompute
        return recompute(self.child, *args, use_reentrant=False, preserve_rng_state=False, **kwargs)


class Product(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, forward: float, backward: float) -> Tensor:
        ctx.factor = backward
        return x * forward

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad * ctx.factor


class CustomGradient(nn.Layer):
    def __init__(self, forward: float, backward: float) -> None:
        super().__init__()
        self.forward_factor = forward
        self.backward_factor = backward

    def forward(self, x: Any) -> Any:
        return Product.apply(x, self.forward_factor, self.backward_factor)


class PaddleAdapter(Adapter):
    package = paddle
    tensor_type = paddle.Tensor
    module_type = nn.Layer
    forward_method = "forward"
    global_hooks = nn.layer.layers
    hook_names = SPEC.hook_names
    symptoms = SYMPTOMS

    def select_device(self) -> None:
        if self.device == "cuda":
            os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
            if not (paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count()):
                raise DeviceError(f"paddle {self.version} finds no cuda device; check its build and the driver")
            paddle.base.core.set_cublas_switch(False)
            paddle.base.core.set_cudnn_switch(False)
        if self.device == "npu" and "npu" not in (paddle.device.get_all_custom_device_type() or ()):
            raise DeviceError(f"paddle {self.version} finds no npu device; check paddle-custom-npu and the driver")
        # Paddle reads its variables at import, which a suite's conftest may have done before they were set.
        for name, value in SPEC.variables_on(self.device).items():
            paddle.set_flags({name: value.lower() not in ("0", "false")})
        paddle.set_device(_place(self.device))

    def device_name(self) -> str | None:
        return str(paddle.device.cuda.get_device_name(0)) if self.device == "cuda" else None

    def device_of(self, tensor: Tensor) -> str:
        place = tensor.place
        if place.is_custom_place():
            return str(place.custom_device_type())
        if place.is_gpu_place():
            return "cuda"
        if place.is_xpu_place():
            return "xpu"
        return "cpu" if place.is_cpu_place() else str(place)

    def tensor(self, array: Any) -> Tensor:
        return paddle.to_tensor(array)

    def numpy(self, tensor: Tensor) -> Any:
        return tensor.numpy()

    def has_values(self, tensor: Tensor) -> bool:
        return not isinstance(tensor, paddle.pir.Value)

    def variable(self, array: Any) -> Tensor:
        return paddle.to_tensor(array, stop_gradient=False)

    def assign(self, parameter: Tensor, array: Any) -> None:
        parameter.set_value(array)

    def set_trainable(self, parameter: Tensor, trainable: bool) -> None:
        parameter.stop_gradient = not trainable

    def scale(self, weight: Any) -> Module:
        return Scale(weight)

    def linear(self, weight: Any, bias: Any) -> Module:
        layer = nn.Linear(*weight.shape)
        self.assign(layer.weight, weight)
        self.assign(layer.bias, bias)
        return layer

    def relu(self, inplace: bool) -> Module:
        return Unary(nn.functional.relu_) if inplace else nn.ReLU()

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
        from paddle.distributed.fleet.utils import recompute

        def body(module: Module, x: Tensor) -> Tensor:
            return recompute(module, x, use_reentrant=reentrant, preserve_rng_state=False)

        return Parent(body, child)

    def recomputed_whole(self, module: Module) -> Module:
        return Recomputed(module)

    def named_modules(self, module: Module) -> list[tuple[str, Module]]:
        return list(module.named_sublayers(include_self=True))

    def custom_gradient(self, forward: float, backward: float) -> Module:
        return CustomGradient(forward, backward)

    def tracks_gradient(self, tensor: Tensor) -> bool:
        return not tensor.stop_gradient

    def load_state_dict(self, owner: Any, state: Any) -> None:
        owner.set_state_dict(state)

    def move(self, module: Module, device: str) -> None:
        module.to(_place(device))

    def retain_gradient(self, tensor: Tensor) -> None:
        tensor.retain_grads()

    def saved_tensors_hooks(self, pack: Function, unpack: Function) -> Any:
        return paddle.autograd.saved_tensors_hooks(pack, unpack)

    @contextlib.contextmanager
    def session(self, mode: str, log: list[str]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.callback(self._look_for_leftovers)
            size = self.spec.mode(mode).settings.get("MIN_GRAPH_SIZE")
            if size is not None:
                stack.enter_context(importlib.import_module("paddle.jit.sot.utils").min_graph_size_guard(size))
            yield

    def _look_for_leftovers(self) -> None:
        # An error in or around a saved-tensor hook leaves gradient recording off.
        if not paddle.is_grad_enabled():
            self.is_spoilt = True

    def counting_runs(self, mode: str) -> contextlib.AbstractContextManager[Any]:
        if self.spec.mode(mode).api != "to_static" or self.spec.mode(mode).proof:
            return contextlib.nullcontext()
        from paddle.jit.dy2static.pir_partial_program import PartialProgramLayer

        is_whole = self.spec.mode(mode).arguments["full_graph"]
        return counting_calls(self, PartialProgramLayer.__call__ if is_whole else PartialProgramLayer.sot_call)

    def compile(self, module: Module, mode: str, example: Sequence[Tensor], folder: Path) -> Function:
        chosen = self.spec.mode(mode)
        match chosen.api:
            case "to_static":
                compiled: Function = paddle.jit.to_static(module, **chosen.arguments)
                if chosen.proof:
                    return self._counted_if_it_holds(chosen.proof, compiled)
                return compiled
            case "jit.save":
                specs = [paddle.static.InputSpec(x.shape, x.dtype, stop_gradient=x.stop_gradient) for x in example]
                paddle.jit.save(module, str(folder / "model"), input_spec=specs)
                loaded = paddle.jit.load(str(folder / "model"))
                # A loaded layer starts in evaluation mode, in which it gives no gradients.
                if not example[0].stop_gradient:
                    loaded.train()
                return counted(self, loaded)
        return super().compile(module, mode, example, folder)

    def nested_as_in(self, mode: str, output: Any) -> Any:
        if self.spec.mode(mode).api == "jit.save":
            return paddle.utils.flatten(output)
        return output

    def _counted_if_it_holds(self, operation: str, layer: Module) -> Function:
        """A run of a static layer counts only if the program that ran holds this operation."""

        def counting(*args: Any, **kwargs: Any) -> Any:
            output = layer(*args, **kwargs)
            programs = layer.forward.program_cache
            if not paddle.is_compiled_with_cinn():
                self.fallbacks.append("this build of Paddle has no CINN; install one that has, or leave the mode out")
            elif len(programs):
                with private_names():
                    _, (_, last_run) = programs.last()
                    names = [each.name() for each in last_run.program.forward_program.global_block().ops]
                if operation in names:
                    self.compiled_runs += 1
                else:
                    self.runs_without_backend += 1
            return output

        return counting

    def autocast(self) -> Any:
        return paddle.amp.auto_cast(dtype="bfloat16")

    def backward(
        self, call: Function, inputs: Sequence[Tensor], seed: Tensor, weights: Sequence[Tensor], for_inputs: bool
    ) -> Gradients:
        output = call(*inputs)
        (output * seed).sum().backward()
        return Gradients(
            output=output, inputs=[_take_grad(x) for x in inputs], weights=[_take_grad(w) for w in weights]
        )

    def pullback(self, call: Function, x: Tensor) -> Function:
        output = call(x)
        return lambda seed: paddle.grad(output, x, seed, retain_graph=True)[0]

    def second_derivative(self, call: Function, x: Tensor) -> Tensor:
        (first,) = paddle.grad(call(x).sum(), x, create_graph=True)
        return paddle.grad(first.sum(), x)[0]

    def sgd(self, weights: Sequence[Tensor], rate: float) -> Any:
        return paddle.optimizer.SGD(learning_rate=rate, parameters=weights)

    def train_step(self, optimizer: Any, call: Function, x: Tensor, seed: Tensor) -> None:
        self.accumulate(call, x, seed)
        optimizer.step()
        optimizer.clear_grad()

    def card_count(self) -> int:
        if self.device == "cuda":
            return int(paddle.device.cuda.device_count())
        if self.device == "xpu":
            return int(paddle.device.xpu.device_count())
        return len(paddle.device.get_available_custom_device())

    @contextlib.contextmanager
    def joined(self, rank: int, meeting_place: Path) -> Iterator[None]:
        # Paddle cannot join a second group, so the first one serves every case.
        if not paddle.distributed.is_initialized():
            use_loopback()
            endpoints = [f"127.0.0.1:{port}" for port in agreed_ports(rank, meeting_place, count=2)]
            os.environ.update(
                PADDLE_DISTRI_BACKEND=_COLLECTIVES.get(self.device, _CUSTOM_DEVICE_COLLECTIVES),
                PADDLE_TRAINER_ID=str(rank),
                PADDLE_TRAINERS_NUM="2",
                PADDLE_CURRENT_ENDPOINT=endpoints[rank],
                PADDLE_TRAINER_ENDPOINTS=",".join(endpoints),
            )
            os.environ["FLAGS_selected_gpus" if self.device == "cuda" else f"FLAGS_selected_{self.device}s"] = str(rank)
            paddle.distributed.init_parallel_env()
        yield

    def has_joined(self) -> bool:
        return bool(paddle.distributed.is_initialized())

    def sum_over_ranks(self, tensor: Tensor) -> Tensor:
        paddle.distributed.all_reduce(tensor)
        return tensor

    def replicated(self, module: Module) -> Module:
        return paddle.DataParallel(module, find_unused_parameters=True)


def _take_grad(leaf: Tensor) -> Tensor:
    if leaf.grad is None:
        return None
    # Clearing frees the memory that `leaf.grad` shares.
    grad = leaf.grad.clone()
    leaf.clear_gradient(False)
    return grad


def _place(device: str) -> str:
    return _PLACES.get(device, f"{device}:0")
