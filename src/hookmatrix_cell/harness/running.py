"""Running models in the case's mode, with proof that the mode was in force."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hookmatrix_cell.frameworks.base.adapter import Adapter, Function, Gradients, Module, Tensor
from hookmatrix_cell.harness.state import State
from hookmatrix_cell.inputs import G
from hookmatrix_cell.protocol.modes import EAGER, Family


class Running(State):
    """A model is compiled, or saved and loaded, when it is first run. Later runs use the same result."""

    def __init__(self, adapter: Adapter, mode: str) -> None:
        super().__init__(adapter, mode)
        self._programs: list[tuple[Module, Function]] = []

    @property
    def runs_saved_model(self) -> bool:
        """Whether what runs is a model that was read back from a file."""
        return self.adapter.spec.mode(self.mode).family is Family.SAVED

    def forward(self, net: Module, *inputs: Any, **keywords: Any) -> Any:
        """Call the model. NumPy arrays among the arguments become tensors."""
        args = [self._constant(x) for x in inputs]
        kwargs = {name: self._constant(value) for name, value in keywords.items()}
        if self.compiles_only_backward:
            self.trial.ran_outside_mode = True
            return net(*args, **kwargs)
        with self._program(net, args) as call:
            return call(*args, **kwargs)

    def backward(self, net: Module, *inputs: Any, seed: Any = G, for_inputs: bool = True) -> Gradients:
        """Call the model and send `seed` back as its output's gradient. Weights come in the model's order."""
        self._lean_on("gradients")
        args = [self._leaf(x) if for_inputs else self._constant(x) for x in inputs]
        with self._program(net, args) as call:
            return self.adapter.backward(call, args, self.tensor(seed), self.adapter.parameters(net), for_inputs)

    def pullback(self, net: Module, x: Any) -> Function:
        """A function from a seed to the input's gradient, through the functional API. Eager only."""
        self._lean_on("functional_gradients")
        pull = self.adapter.pullback(net, self._leaf(x))
        return lambda seed: pull(self.tensor(seed))

    def second_derivative(self, net: Module, x: Any) -> Tensor:
        """Eager only."""
        self._lean_on("second_derivatives")
        return self.adapter.second_derivative(net, self._leaf(x))

    def accumulate(self, net: Module, x: Any, *, seed: Any = G) -> None:
        """Run a backward pass that adds to each parameter's stored gradient."""
        self._lean_on("accumulation")
        x = self._constant(x)
        with self._program(net, [x]) as call:
            self.adapter.accumulate(call, x, self.tensor(seed))

    def stored_gradient(self, parameter: Tensor) -> Tensor:
        return self.adapter.stored_gradient(parameter)

    def retain_gradient(self, tensor: Tensor) -> None:
        """Have an intermediate value store its gradient as a parameter does."""
        self.adapter.retain_gradient(tensor)

    def sgd(self, module: Module, rate: float) -> Any:
        """The framework's own plain gradient descent over the module's parameters."""
        return self.adapter.sgd(self.adapter.parameters(module), rate)

    def train_step(self, optimizer: Any, net: Module, x: Any, *, seed: Any = G) -> None:
        self._lean_on("optimizers")
        x = self._constant(x)
        with self._program(net, [x]) as call:
            self.adapter.train_step(optimizer, call, x, self.tensor(seed))

    def no_grad(self) -> Any:
        self._lean_on("no_grad")
        return self.adapter.no_grad()

    def autocast(self) -> Any:
        self._lean_on("autocast")
        return self.adapter.autocast()

    def program(self, net: Module, *example: Any) -> contextlib.AbstractContextManager[Function]:
        """The model in the case's mode, for a case that runs it by the framework's own API inside the block."""
        return self._program(net, [self._constant(x) for x in example])

    def forget_program(self, net: Module) -> None:
        """Have the next run compile or save the model anew."""
        self._programs = [(module, call) for module, call in self._programs if module is not net]

    def _constant(self, value: Any) -> Any:
        return self.tensor(value) if isinstance(value, np.ndarray) else value

    def _leaf(self, value: Any) -> Any:
        return self.variable(value) if isinstance(value, np.ndarray) else value

    @contextlib.contextmanager
    def _program(
        self, net: Module, example: Sequence[Tensor], keywords: Mapping[str, Any] | None = None
    ) -> Iterator[Function]:
        if self.mode == EAGER:
            yield net
            return
        call = next((call for module, call in self._programs if module is net), None)
        if call is None:
            folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hookmatrix-")))
            if keywords and self.runs_saved_model:
                call = self.adapter.save_with_keywords(net, self.mode, example, keywords, folder)
            else:
                call = self.adapter.compile(net, self.mode, example, folder)
            self._programs.append((net, call))
        runs_before = self.adapter.compiled_runs
        self.adapter.runs_without_backend = 0
        self.adapter.fallbacks.clear()
        with self.adapter.counting_runs(self.mode):
            yield call
        if self.adapter.fallbacks:
            cause = self.adapter.fallbacks[0]
            self.trial.invalid.append(f"the model was to run in {self.mode} mode, but a part ran eagerly: {cause}")
        elif self.adapter.compiled_runs > runs_before:
            self.trial.mode_proven = True
        elif self.adapter.runs_without_backend:
            self.trial.ran_outside_mode = True
        else:
            self.trial.invalid.append(f"the model was to run in {self.mode} mode, but no compiled graph ran")
