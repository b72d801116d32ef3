# mypy: allow-subclassing-any
"""MindSpore's objects, for cases."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import subprocess
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from hookmatrix_cell.frameworks.base.adapter import Adapter, DeviceError, Function, Gradients, Module, Tensor
from hookmatrix_cell.frameworks.base.blame import private_names
from hookmatrix_cell.frameworks.base.lookup import look_up
from hookmatrix_cell.frameworks.base.loopback import agreed_ports, wait_for_port
from hookmatrix_cell.frameworks.base.observing import counting_calls
from hookmatrix_cell.frameworks.mindspore.spec import SPEC, TARGETS
from hookmatrix_cell.frameworks.mindspore.symptoms import SYMPTOMS
from hookmatrix_cell.protocol.modes import Mode

_COLLECTIVES = {"cpu": "mccl", "cuda": "nccl", "npu": "hccl"}
_API = sys.modules[ms.jit.__module__]


class Scale(nn.Cell):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = ms.Parameter(weight)

    def construct(self, x: Any) -> Any:
        return x * self.weight


class Unary(nn.Cell):
    def __init__(self, body: Function) -> None:
        super().__init__()
        self.body = body

    def construct(self, x: Any) -> Any:
        return self.body(x)


class Binary(nn.Cell):
    def __init__(self, body: Function) -> None:
        super().__init__()
        self.body = body

    def construct(self, x: Any, other: Any) -> Any:
        return self.body(x, other)


class Variadic(nn.Cell):
    def __init__(self, body: Function) -> None:
        super().__init__()
        self.body = body

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        return self.body(*args, **kwargs)


class Pair(nn.Cell):
    def __init__(self, first: Module, second: Module) -> None:
        super().__init__()
        self.first = first
        self.second = second

    def construct(self, x: Any) -> Any:
        return self.second(self.first(x))


class Parent(nn.Cell):
    def __init__(self, body: Function, child: Module) -> None:
        super().__init__()
        self.body = body
        self.child = child

    def construct(self, x: Any) -> Any:
        return self.body(self.child, x)


class CustomGradient(nn.Cell):
    def __init__(self, forward: float, backward: float) -> None:
        super().__init__()
        self.forward_factor = forward
        self.backward_factor = backward

    def construct(self, x: Any) -> Any:
        return x * self.forward_factor

    def bprop(self, x: Any, output: Any, grad: Any) -> Any:
        return (grad * self.backward_factor,)


class Loaded(nn.GraphCell):
    def __init__(self, path: str) -> None:
        super().__init__(ms.load(path))
        self.path = path


class MindSporeAdapter(Adapter):
    package = ms
    tensor_type = ms.Tensor
    module_type = nn.Cell
    forward_method = "construct"
    global_hooks = nn.cell
    hook_names = SPEC.hook_names
    symptoms = SYMPTOMS

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._joined = False
        self._scheduler: subprocess.Popen[bytes] | None = None

    def select_device(self) -> None:
        if self.device not in TARGETS:
            raise DeviceError(f'MindSpore has no device "{self.device}"; set its device_type to cpu, cuda or npu')
        context = getattr(ms.device_context, TARGETS[self.device].lower())
        if not context.is_available():
            raise DeviceError(f"mindspore {self.version} finds no {self.device} device; check the toolkit and driver")
        ms.set_device(TARGETS[self.device], 0)
        if self.device == "cuda":
            context.op_precision.conv_allow_tf32(False)
            context.op_precision.matmul_allow_tf32(False)
        if self.device == "npu":
            context.op_precision.conv_allow_hf32(False)
            context.op_precision.matmul_allow_hf32(False)

    def device_name(self) -> str | None:
        # MindSpore marks this for removal and names no successor. The name is only for reports.
        get_name = getattr(getattr(ms, "hal", None), "get_device_name", None)
        return str(get_name(0)) if get_name else None

    def device_of(self, tensor: Tensor) -> str:
        target = str(tensor.device).partition(":")[0]
        return next((kind for kind, name in TARGETS.items() if name == target), target)

    def may_wait_on_host(self, tensor: Tensor) -> bool:
        return isinstance(tensor, ms.Parameter)

    def tensor(self, array: Any) -> Tensor:
        tensor = ms.Tensor(array)
        # A new tensor stays on the host until an operator needs it.
        if self.device == "npu":
            return tensor.to("Ascend")
        if self.device == "cuda":
            return tensor.move_to("GPU")  # marked for removal, but its successor `to` refuses the GPU
        return tensor

    def numpy(self, tensor: Tensor) -> Any:
        return tensor.asnumpy()

    def as_bfloat16(self, tensor: Tensor) -> Tensor:
        return tensor.astype(ms.bfloat16)

    def variable(self, array: Any) -> Tensor:
        return self.tensor(array)

    def assign(self, parameter: Tensor, array: Any) -> None:
        parameter.set_data(self.tensor(array))

    def set_trainable(self, parameter: Tensor, trainable: bool) -> None:
        parameter.requires_grad = trainable

    def scale(self, weight: Any) -> Module:
        return Scale(self.tensor(weight))

    def linear(self, weight: Any, bias: Any) -> Module:
        return nn.Dense(*weight.shape, weight_init=self.tensor(weight.T.copy()), bias_init=self.tensor(bias))

    def relu(self, inplace: bool) -> Module:
        return Unary(ops.function.nn_func.relu_) if inplace else nn.ReLU()

    def sigmoid(self) -> Module:
        return nn.Sigmoid()

    def pair(self, first: Module, second: Module) -> Module:
        return Pair(first, second)

    def sequential(self, modules: Sequence[Module]) -> Module:
        return nn.SequentialCell(list(modules))

    def function(self, body: Function) -> Module:
        return Unary(body)

    def binary(self, body: Function) -> Module:
        return Binary(body)

    def variadic(self, body: Function) -> Module:
        return Variadic(body)

    def parent(self, body: Function, child: Module) -> Module:
        return Parent(body, child)

    def recomputed(self, child: Module, reentrant: bool) -> Module:
        options = {} if reentrant else {"use_reentrant": False}
        look_up(child, "recompute", *options)(**options)
        return child

    def custom_gradient(self, forward: float, backward: float) -> Module:
        return CustomGradient(forward, backward)

    def tracks_gradient(self, tensor: Tensor) -> bool:
        # What is differentiated is chosen later, by grad(), so any tensor may be hooked.
        return True

    def operator(self, name: str, hook: Function) -> Module:
        return Unary(look_up(ops, name)(hook))

    def parameters(self, module: Module) -> list[Tensor]:
        return list(module.get_parameters())

    def named_modules(self, module: Module) -> list[tuple[str, Module]]:
        return list(module.cells_and_names())

    def named_parameters(self, module: Module) -> list[tuple[str, Tensor]]:
        return list(module.parameters_and_names())

    def recomputed_whole(self, module: Module) -> Module:
        module.recompute()
        return module

    def set_training(self, module: Module, training: bool) -> None:
        module.set_train(training)

    @contextlib.contextmanager
    def session(self, mode: str, log: list[str]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.callback(self._look_for_leftovers)
            api = self.spec.mode(mode).api
            if api in {"GRAPH_MODE", "export"}:
                stack.callback(ms.set_context, mode=ms.PYNATIVE_MODE)
                ms.set_context(mode=ms.GRAPH_MODE)
            if api == "export":
                # An export that raises leaves the strict syntax level on, under which later graphs compile otherwise.
                stack.callback(ms.set_context, jit_syntax_level=ms.get_context("jit_syntax_level"))
            yield

    def note_error(self) -> None:
        # A backward hook that raises at the very end of a pass is run again by every later pass, of any model.
        self.is_spoilt = True

    def _look_for_leftovers(self) -> None:
        # An exception inside a function that is being differentiated leaves MindSpore recording gradients.
        if _API._pynative_executor.grad_flag():
            self.is_spoilt = True

    def counting_runs(self, mode: str) -> contextlib.AbstractContextManager[Any]:
        if self.spec.mode(mode).api == "jit by bytecode":
            return contextlib.nullcontext()
        with private_names():
            return counting_calls(self, _API._JitExecutor.compile, nn.Cell.compile_and_run)

    @contextlib.contextmanager
    def uncompiled(self, mode: str) -> Iterator[None]:
        before = ms.get_context("mode")
        ms.set_context(mode=ms.PYNATIVE_MODE)
        try:
            yield
        finally:
            ms.set_context(mode=before)

    def compile(self, module: Module, mode: str, example: Sequence[Tensor], folder: Path) -> Function:
        chosen = self.spec.mode(mode)
        match chosen.api:
            case "GRAPH_MODE":  # the session has switched it on
                cell: Function = module
                return cell
            case "export":
                ms.export(module, *example, file_name=str(folder / "model"), file_format="MINDIR")
                return Loaded(str(folder / "model.mindir"))
            case "jit":
                parsed: Function = ms.jit(_calling(module), **chosen.options)
                return parsed
            case "jit by bytecode":
                return self._captured(module, chosen)
        return super().compile(module, mode, example, folder)

    def nested_as_in(self, mode: str, output: Any) -> Any:
        if self.spec.mode(mode).api in {"GRAPH_MODE", "export"}:
            return _flattened(output)
        return output

    def _captured(self, module: Module, mode: Mode) -> Function:
        run = _calling(module)
        run.__module__ = _home_of_bodies(module)
        compiled = ms.jit(run, **mode.options)

        def captured(*args: Any, **kwargs: Any) -> Any:
            result = compiled(*args, **kwargs)
            with private_names():
                record = ms._c_expression.get_code_extra(run)
                if record and record["stat"] == "GRAPH_CALLABLE" and record["compile_count_"] > 0:
                    self.compiled_runs += 1
            return result

        return captured

    def no_grad(self) -> Any:
        with private_names():
            return ms._no_grad()

    def mixed_precision_model(self, module: Module) -> Module:
        # The CPU has no matrix product in bfloat16.
        return ms.amp.auto_mixed_precision(module, "auto", ms.float16)

    def mixed_precision_scope(self) -> Any:
        return None

    def backward(
        self, call: Function, inputs: Sequence[Tensor], seed: Tensor, weights: Sequence[Tensor], for_inputs: bool
    ) -> Gradients:
        def loss(*args: Any) -> Any:
            output = call(*args)
            return (output * seed).sum(), output

        trainable = [weight for weight in weights if weight.requires_grad]
        if isinstance(call, Loaded):
            # A loaded graph can be differentiated only once, and has weights of its own.
            call, trainable = Loaded(call.path), []
        positions = tuple(range(len(inputs))) if for_inputs else None
        return self._gradients(loss, inputs, positions, weights, trainable)

    def differentiate(
        self,
        call: Function,
        loss: Function,
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        positions: Sequence[int],
        weights: Sequence[Tensor],
    ) -> Gradients:
        if ms.get_context("mode") == ms.PYNATIVE_MODE:
            return super().differentiate(call, loss, args, keywords, positions, weights)

        # The whole function is compiled, so the output can leave it only as a result, which may hold no dict.
        def loss_and_output(*inputs: Any) -> Any:
            output = call(*inputs, **keywords)
            return loss(output), _flattened(output)

        trainable = [weight for weight in weights if weight.requires_grad]
        result = self._gradients(loss_and_output, args, tuple(positions) or None, weights, trainable)
        return dataclasses.replace(result, inputs=result.inputs[: len(positions)])

    def _gradients(
        self,
        loss: Function,
        inputs: Sequence[Any],
        positions: tuple[int, ...] | None,
        weights: Sequence[Tensor],
        trainable: Sequence[Tensor],
    ) -> Gradients:
        for_inputs = positions is not None
        try:
            (_, output), grads = ms.value_and_grad(loss, positions, trainable or None, has_aux=True)(*inputs)
        except Exception:
            self.note_error()  # the case may catch it
            raise
        if for_inputs and trainable:
            of_inputs, of_weights = grads
        elif for_inputs:
            of_inputs, of_weights = grads, ()
        else:
            of_inputs, of_weights = None, grads
        by_weight = {id(weight): grad for weight, grad in zip(trainable, of_weights, strict=True)}
        return Gradients(
            output=output,
            inputs=of_inputs if isinstance(of_inputs, tuple) else [of_inputs] * len(inputs),
            weights=[by_weight.get(id(weight)) for weight in weights],
        )

    def pullback(self, call: Function, x: Tensor) -> Function:
        return lambda seed: ops.GradOperation(sens_param=True)(call)(x, seed)

    def second_derivative(self, call: Function, x: Tensor) -> Tensor:
        return ms.grad(ms.grad(call))(x)

    def sgd(self, weights: Sequence[Tensor], rate: float) -> Any:
        return nn.SGD(weights, learning_rate=rate)

    def train_step(self, optimizer: Any, call: Function, x: Tensor, seed: Tensor) -> None:
        optimizer(tuple(self.backward(call, [x], seed, optimizer.parameters, for_inputs=False).weights))

    def card_count(self) -> int:
        return int(getattr(ms.device_context, TARGETS[self.device].lower()).device_count())

    @contextlib.contextmanager
    def joined(self, rank: int, meeting_place: Path) -> Iterator[None]:
        # MindSpore cannot join a second group, so the first one serves every case.
        if not self._joined:
            (port,) = agreed_ports(rank, meeting_place, count=1)
            os.environ.update(
                MS_WORKER_NUM="2", MS_SCHED_HOST="127.0.0.1", MS_SCHED_PORT=str(port), MS_WORKER_IP="127.0.0.1"
            )
            os.environ.update(MS_RETRY_INTERVAL_LOWER="1", MS_RETRY_INTERVAL_UPPER="1")  # by default 3 to 5 seconds
            if rank == 0:
                self._scheduler = _start_scheduler(self.device)
            wait_for_port(port)
            os.environ.update(MS_ROLE="MS_WORKER", MS_NODE_ID=str(rank))
            if self.device != "cpu":
                ms.set_device(TARGETS[self.device], rank)
            ms.communication.init(_COLLECTIVES[self.device])
            self._joined = True
        yield

    def has_joined(self) -> bool:
        return self._joined

    def sum_over_ranks(self, tensor: Tensor) -> Tensor:
        return ops.AllReduce()(tensor)

    def replicated(self, module: Module) -> Module:
        return module

    def averaged(self, module: Module, gradients: Sequence[Tensor]) -> list[Tensor]:
        reducer = nn.DistributedGradReducer(module.trainable_params(), mean=True, degree=2)
        averages = iter(reducer(tuple(gradient for gradient in gradients if gradient is not None)))
        return [None if gradient is None else next(averages) for gradient in gradients]


def _flattened(value: Any) -> tuple[Any, ...]:
    """Written so that MindSpore can compile it."""
    if isinstance(value, dict):
        return _flattened(tuple(value.values()))
    if isinstance(value, (tuple, list)):
        parts: tuple[Any, ...] = ()
        for member in value:
            parts += _flattened(member)
        return parts
    return (value,)


def _start_scheduler(device: str) -> subprocess.Popen[bytes]:
    """The third process through which MindSpore's ranks find each other. It ends with this one, however that ends."""
    program = (
        "import mindspore; "
        f"mindspore.set_device({TARGETS[device]!r}); "
        f"mindspore.communication.init({_COLLECTIVES[device]!r})"
    )
    # `read` returns when our end of the pipe closes.
    command = ["sh", "-c", '"$@" & read _; kill -9 $!', "sh", sys.executable, "-c", program]
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | {"MS_ROLE": "MS_SCHED"})


def _calling(module: Module) -> Function:
    def template(*args: Any, **kwargs: Any) -> Any:
        return module(*args, **kwargs)

    # Bytecode capture keeps its graphs on the code object, so each model needs one of its own.
    return types.FunctionType(template.__code__.replace(), globals(), closure=template.__closure__)


def _home_of_bodies(model: Module) -> str:
    """The Python module of the functions that a case put into its model.

    Bytecode capture follows only the code of the modules that define the compiled function and the cells, which in a
    user's program is all of it. At any other function it breaks the graph.
    """
    homes = (cell.body.__module__ for _, cell in model.cells_and_names() if hasattr(cell, "body"))
    return next((home for home in homes if not home.startswith(("mindspore.", "hookmatrix_cell."))), __name__)
