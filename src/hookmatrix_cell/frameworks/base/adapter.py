"""What every adapter offers. An adapter names the framework's own API; it never imitates what the framework lacks."""

from __future__ import annotations

import abc
import contextlib
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from hookmatrix_cell.frameworks.base.blame import AdapterError
from hookmatrix_cell.frameworks.base.drivers import driver_version
from hookmatrix_cell.frameworks.base.lookup import MissingApi, look_up
from hookmatrix_cell.frameworks.base.symptoms import Symptom
from hookmatrix_cell.protocol.capabilities import Capability
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.modes import EAGER_MODE, Family, Mode
from hookmatrix_cell.protocol.spec import Spec

Tensor = Any
Module = Any
Function = Callable[..., Any]


class DeviceError(RuntimeError):
    """The framework cannot use the device that was asked for."""


@dataclass(frozen=True, kw_only=True)
class Probe:
    """What one real operation showed. `device` is the kind of device on which its result lay."""

    version: str
    location: str
    device: str
    device_name: str | None
    driver: str | None


@dataclass(frozen=True, kw_only=True)
class Gradients:
    """The result of one forward and backward pass. What was not differentiated has None."""

    output: Tensor
    inputs: Sequence[Tensor]
    weights: Sequence[Tensor]

    @property
    def input(self) -> Tensor:
        (only,) = self.inputs
        return only


class Adapter(abc.ABC):
    """Only the abstract methods are needed. Without another method, the cases that use it find a missing API."""

    package: ClassVar[Any]
    tensor_type: ClassVar[Any]
    module_type: ClassVar[Any]
    forward_method: ClassVar[str] = "forward"
    """The method of a module that holds its computation."""
    global_hooks: ClassVar[Any] = None
    """The namespace in which functions that hook every module are looked for."""
    hook_names: ClassVar[Mapping[Hook, str]] = {}
    """The framework's own name for each registration, where it is not the usual one."""

    keyword_options: ClassVar[Mapping[str, Any]] = {"with_kwargs": True}
    """The options with which a pre-hook is shown a call's keywords."""
    backward_modes: ClassVar[Collection[str]] = ()
    """For a framework that is not built in: the modes that compile only the backward pass."""
    compiled_modes: ClassVar[Sequence[str]] = ()
    """For a framework that is not built in: the modes that compile the live model, the cheapest first."""
    saved_modes: ClassVar[Sequence[str]] = ()
    """For a framework that is not built in: the modes that run a model which is read back from a file."""

    symptoms: ClassVar[Sequence[Symptom]] = ()
    """How its known causes show in a comparison with eager mode. The first that fits a hook is named."""

    is_spoilt = False
    """Set this once a case has left state in the framework that could change another. The rest get a new process."""

    spec: Spec
    """Set once the adapter is made."""

    def __init__(self, device: str) -> None:
        self.device = device
        """What the framework calls the device."""
        self.compiled_runs = 0
        """How many compiled graphs or loaded artefacts have run: the proof that a mode did not fall back."""
        self.runs_without_backend = 0
        """How often a graph ran, but not by the mode's own back end: a CUDA graph's first run only warms up."""
        self.fallbacks: list[str] = []
        """Each time that a compiler failed, and the framework went on eagerly."""
        self.select_device()

    @classmethod
    def listed_modes(cls) -> tuple[Mode, ...]:
        """For a framework that is not built in, and so has no spec of its own."""
        modes = [EAGER_MODE]
        for index, name in enumerate(cls.compiled_modes):
            lacks = frozenset({Capability.FORWARD_PASS} if name in cls.backward_modes else ())
            modes.append(Mode(name=name, family=Family.COMPILED, is_quick=index == 0, lacks=lacks))
        return (*modes, *(Mode(name=name, family=Family.SAVED) for name in cls.saved_modes))

    @property
    def version(self) -> str:
        return str(self.package.__version__)

    def probe(self) -> Probe:
        import numpy as np

        result = self.tensor(np.array([1, 2], dtype="float32")) * 3.0
        device = self.device_of(result)
        values = self.numpy(result).tolist()
        if values != [3, 6]:
            raise DeviceError(f"[1, 2] * 3 gave {values} on {device}; check the framework's build and the driver")
        return Probe(
            version=self.version,
            location=self.package.__file__,
            device=device,
            device_name=None if device == "cpu" else self.device_name(),
            driver=driver_version(device),
        )

    # Devices and tensors

    def select_device(self) -> None:
        """Make `self.device` the default and switch reduced-precision float32 off, or raise DeviceError."""
        return

    def device_name(self) -> str | None:
        """The card's model."""
        return None

    @abc.abstractmethod
    def device_of(self, tensor: Tensor) -> str: ...

    def may_wait_on_host(self, tensor: Tensor) -> bool:
        """Whether the framework keeps this tensor on the host until an operator uses it. Never a computed one."""
        return False

    @abc.abstractmethod
    def tensor(self, array: Any) -> Tensor:
        """A tensor on the device, of the array's dtype, that needs no gradient."""

    @abc.abstractmethod
    def variable(self, array: Any) -> Tensor:
        """A leaf tensor that can be differentiated."""

    @abc.abstractmethod
    def numpy(self, tensor: Tensor) -> Any: ...

    def as_float32(self, tensor: Tensor) -> Tensor:
        """For a dtype that NumPy lacks."""
        return look_up(tensor, "astype")("float32")

    def as_bfloat16(self, tensor: Tensor) -> Tensor:
        return look_up(tensor, "astype")("bfloat16")

    def has_values(self, tensor: Tensor) -> bool:
        """False for the symbol that a hook gets while a compiler traces it."""
        return True

    def assign(self, parameter: Tensor, array: Any) -> None:
        """Replace a parameter's value without recording an operation."""
        raise MissingApi("Adapter.assign")

    def set_trainable(self, parameter: Tensor, trainable: bool) -> None:
        raise MissingApi("Adapter.set_trainable")

    # Modules

    @abc.abstractmethod
    def scale(self, weight: Any) -> Module:
        """`x * self.weight`."""

    def linear(self, weight: Any, bias: Any) -> Module:
        """The framework's own layer for `x @ weight + bias`."""
        raise MissingApi("Adapter.linear")

    def relu(self, inplace: bool) -> Module:
        raise MissingApi("Adapter.relu")

    def sigmoid(self) -> Module:
        raise MissingApi("Adapter.sigmoid")

    @abc.abstractmethod
    def pair(self, first: Module, second: Module) -> Module:
        """`second(first(x))`, with the two as plain attributes."""

    def sequential(self, modules: Sequence[Module]) -> Module:
        """The framework's own container."""
        raise MissingApi("Adapter.sequential")

    @abc.abstractmethod
    def function(self, body: Function) -> Module:
        """`body(x)`."""

    def binary(self, body: Function) -> Module:
        """`body(x, other)`."""
        raise MissingApi("Adapter.binary")

    def variadic(self, body: Function) -> Module:
        """`body(*args, **kwargs)`."""
        raise MissingApi("Adapter.variadic")

    def parent(self, body: Function, child: Module) -> Module:
        """`body(child, x)`."""
        raise MissingApi("Adapter.parent")

    def recomputed(self, child: Module, reentrant: bool) -> Module:
        """`child(x)`, computed again during the backward pass."""
        return self.parent(look_up(self.package, "recompute"), child)

    def custom_gradient(self, forward: float, backward: float) -> Module:
        """`x * forward`, with the hand-written gradient `grad * backward`."""
        raise MissingApi("custom gradients")

    def operator(self, name: str, hook: Function) -> Module:
        """A module that applies the in-graph hook operator of that name."""
        return self.function(look_up(self.package, name)(hook))

    def parameters(self, module: Module) -> list[Tensor]:
        return list(module.parameters())

    def named_modules(self, module: Module) -> list[tuple[str, Module]]:
        """The module, named "", and each one within it by its dotted path."""
        if hasattr(module, "named_modules"):
            return list(module.named_modules())
        return [("", module)]

    def named_parameters(self, module: Module) -> list[tuple[str, Tensor]]:
        if hasattr(module, "named_parameters"):
            return list(module.named_parameters())
        return []

    def recomputed_whole(self, module: Module) -> Module:
        """A model with any inputs and outputs, computed again during the backward pass."""
        raise MissingApi("recomputation")

    def set_training(self, module: Module, training: bool) -> None:
        if training:
            look_up(module, "train")()
        else:
            look_up(module, "eval")()

    def load_state_dict(self, owner: Any, state: Any) -> None:
        look_up(owner, "load_state_dict")(state)

    def move(self, module: Module, device: str) -> None:
        look_up(module, "to")(device)

    # Hooks

    def register(self, kind: Hook, target: Any, hook: Function, **options: Any) -> Any:
        """Register a hook. `target` is None for a global one. Returns what `remove` takes."""
        owner = self.global_namespace(kind) if target is None else target
        return look_up(owner, self.hook_names.get(kind, kind.value), *options)(hook, **options)

    def global_namespace(self, kind: Hook) -> Any:
        return self.global_hooks

    def remove(self, kind: Hook, target: Any, handle: Any) -> None:
        look_up(handle, "remove", called=f"{self.hook_names.get(kind, kind.value)}().remove")()

    def tracks_gradient(self, tensor: Tensor) -> bool:
        """Whether a gradient can reach the tensor, so that it may be hooked."""
        return bool(tensor.requires_grad)

    def replacing_inputs(self, hook: Function) -> Function:
        """Give a pre-hook that returns the new positional inputs the form of result that the framework asks for."""
        return hook

    def multi_grad_hook(self, tensors: Sequence[Tensor], hook: Function) -> Any:
        return look_up(self.package, Hook.MULTI_GRAD.value)(tensors, hook)

    def retain_gradient(self, tensor: Tensor) -> None:
        look_up(tensor, "retain_grad")()

    def saved_tensors_hooks(self, pack: Function, unpack: Function) -> Any:
        return look_up(self.package, Hook.SAVED_TENSORS.value)(pack, unpack)

    # Running

    @contextlib.contextmanager
    def session(self, mode: str, log: list[str]) -> Iterator[None]:
        """Run one case in a mode, by the framework's own API. Warnings that bypass standard error go to `log`."""
        yield

    def compile(self, module: Module, mode: str, example: Sequence[Tensor], folder: Path) -> Function:
        """What runs the module in a mode other than eager. Each real run must add to `compiled_runs`."""
        raise AdapterError(f"{type(self).__name__}.compile() has no code for the mode {mode}")

    def save_with_keywords(
        self, module: Module, mode: str, example: Sequence[Tensor], keywords: Mapping[str, Any], folder: Path
    ) -> Function:
        """As `compile`, in a saved mode. Most formats know no keywords, so each is passed at its position."""
        signature = inspect.signature(getattr(module, self.forward_method))

        def by_position(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
            bound = signature.bind(*args, **kwargs)
            if bound.kwargs:
                raise TypeError(
                    f"{mode} mode takes inputs only by position, and one before {min(bound.kwargs)} is missing"
                )
            return bound.args

        loaded = self.compile(module, mode, by_position(*example, **keywords), folder)
        return lambda *args, **kwargs: loaded(*by_position(*args, **kwargs))

    def nested_as_in(self, mode: str, output: Any) -> Any:
        """An output in the form that this mode gives it. Some modes make one list of all its parts."""
        return output

    def forget_compiled(self, mode: str) -> None:
        """Drop the compiled code that a new model would share with an earlier one of its class."""
        return

    def note_error(self) -> None:
        """Called when an exception has come out of the framework. Set `is_spoilt` if that may leave state behind."""
        return

    def counting_runs(self, mode: str) -> contextlib.AbstractContextManager[Any]:
        """A context around each run of a model. By its end, `compiled_runs` must count what ran in it."""
        return contextlib.nullcontext()

    def check_backends(self) -> None:
        """Raise ValueError if the back end of an extra mode does not exist, or refuses its options."""
        return

    def uncompiled(self, mode: str) -> contextlib.AbstractContextManager[Any]:
        """Within the session of a mode, a context in which a model runs eagerly."""
        return contextlib.nullcontext()

    def is_tracing(self) -> bool:
        """Whether a compiler that keeps Python's side effects is recording this call."""
        return False

    def copied(self, value: Any) -> Any:
        """The value with each tensor in it copied, in a way that such a compiler can record."""
        return value

    def no_grad(self) -> Any:
        return look_up(self.package, "no_grad")()

    def autocast(self) -> Any:
        """A context in which linear layers compute in bfloat16."""
        return look_up(self.package, "autocast")(dtype="bfloat16")

    def mixed_precision_model(self, module: Module) -> Module:
        """The model, for a framework whose mixed precision is a setting of the model."""
        return module

    def mixed_precision_scope(self) -> Any:
        """A context for the forward pass of that model, or None if it needs none."""
        return self.autocast()

    @abc.abstractmethod
    def backward(
        self, call: Function, inputs: Sequence[Tensor], seed: Tensor, weights: Sequence[Tensor], for_inputs: bool
    ) -> Gradients:
        """Differentiate `(call(*inputs) * seed).sum()` as a training loop would, leaving no stored gradient."""

    def differentiate(
        self,
        call: Function,
        loss: Function,
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        positions: Sequence[int],
        weights: Sequence[Tensor],
    ) -> Gradients:
        """As `backward`, for `loss(call(*args, **keywords))` and the inputs at these positions."""
        import numpy as np

        outputs = []

        def loss_of(*leaves: Tensor) -> Tensor:
            replaced = dict(zip(positions, leaves, strict=True))
            outputs.append(call(*(replaced.get(index, arg) for index, arg in enumerate(args)), **keywords))
            return loss(outputs[0])

        leaves = [args[index] for index in positions]
        result = self.backward(loss_of, leaves, self.tensor(np.ones(1, "float32")), weights, for_inputs=bool(leaves))
        return Gradients(output=outputs[0], inputs=result.inputs, weights=result.weights)

    def pullback(self, call: Function, x: Tensor) -> Function:
        """A function from a seed to the gradient of `x`, by the functional API. It may be called more than once."""
        raise MissingApi("Adapter.pullback")

    def second_derivative(self, call: Function, x: Tensor) -> Tensor:
        raise MissingApi("Adapter.second_derivative")

    def accumulate(self, call: Function, x: Tensor, seed: Tensor) -> None:
        """Run a backward pass that adds to each parameter's stored gradient."""
        loss = look_up(call(x) * seed, "sum")()
        look_up(loss, "backward")()

    def stored_gradient(self, parameter: Tensor) -> Tensor:
        return parameter.grad

    def sgd(self, weights: Sequence[Tensor], rate: float) -> Any:
        raise MissingApi("Adapter.sgd")

    def train_step(self, optimizer: Any, call: Function, x: Tensor, seed: Tensor) -> None:
        raise MissingApi("Adapter.train_step")

    # Several processes

    def card_count(self) -> int:
        """How many cards of the device this process can use."""
        return 1

    @contextlib.contextmanager
    def joined(self, rank: int, meeting_place: Path) -> Iterator[None]:
        """Be one of two ranks for the length of a case. Both are given the same empty folder."""
        yield

    def has_joined(self) -> bool:
        """Whether this process is one of the ranks."""
        return False

    def sum_over_ranks(self, tensor: Tensor) -> Tensor:
        raise MissingApi("all_reduce")

    def replicated(self, module: Module) -> Module:
        """The model under data parallelism."""
        raise MissingApi("data parallelism")

    def averaged(self, module: Module, gradients: Sequence[Tensor]) -> list[Tensor]:
        """The weight gradients of such a model, for a framework that averages them after the backward pass."""
        return list(gradients)

    def sharded(self, module: Module) -> Module:
        """The model with its weights split among the ranks."""
        raise MissingApi("sharding")

    def gathered(self, tensor: Tensor) -> Tensor:
        """The whole of a tensor that may be split among the ranks."""
        return tensor
