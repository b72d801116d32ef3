"""The models that cases are built from."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from hookmatrix_cell.frameworks.base.adapter import Function, Module, Tensor
from hookmatrix_cell.frameworks.base.lookup import look_up
from hookmatrix_cell.harness.state import State, as_array


class Models(State):
    def scale(self, factor: float, dtype: str = "float32") -> Module:
        """`x * weight`, where `weight` is a parameter that holds the factor twice."""
        self._lean_on("models")
        if dtype == "float64":
            self._lean_on("float64_gradients")
        return self.adapter.scale(np.full(2, factor, dtype=dtype))

    def linear(self, weight: Any, bias: Any) -> Module:
        """The framework's own layer for `x @ weight + bias`."""
        self._lean_on("linear_layers")
        return self.adapter.linear(as_array(weight), as_array(bias))

    def relu(self, *, inplace: bool = False) -> Module:
        self._lean_on("in_place_relu" if inplace else "relu")
        return self.adapter.relu(inplace)

    def sigmoid(self) -> Module:
        self._lean_on("sigmoid")
        return self.adapter.sigmoid()

    def chain(self, *modules: Module) -> Module:
        """The modules one after another, held in nested pairs as plain attributes."""
        return functools.reduce(self.adapter.pair, modules)

    def sequential(self, *modules: Module) -> Module:
        """The modules one after another, in the framework's own container."""
        self._lean_on("sequential_containers")
        return self.adapter.sequential(modules)

    def function(self, body: Function) -> Module:
        """A module that computes `body(x)`."""
        return self.adapter.function(body)

    def binary(self, body: Function) -> Module:
        """A module that computes `body(x, other)`."""
        return self.adapter.binary(body)

    def variadic(self, body: Function) -> Module:
        """A module that computes `body(*args, **kwargs)`."""
        return self.adapter.variadic(body)

    def parent(self, body: Function, child: Module) -> Module:
        """A module that computes `body(child, x)`."""
        return self.adapter.parent(body, child)

    def recomputed(self, child: Module, *, reentrant: bool) -> Module:
        """A module that computes `child(x)`, and again during the backward pass."""
        self._lean_on("reentrant_recomputation" if reentrant else "non_reentrant_recomputation")
        return self.adapter.recomputed(child, reentrant)

    def custom_gradient(self, *, forward: float, backward: float) -> Module:
        """A module that computes `x * forward`, with the hand-written gradient `grad * backward`."""
        self._lean_on("custom_gradients")
        return self.adapter.custom_gradient(float(forward), float(backward))

    def around(self, middle: Module) -> Module:
        """`5 * middle(2 * x)`."""
        return self.chain(self.scale(2), middle, self.scale(5))

    def model(self) -> tuple[Module, Module]:
        """The usual model, `5 * leaf(2 * x)` with `leaf(h) = 3 * h`, and its leaf."""
        leaf = self.scale(3)
        return self.around(leaf), leaf

    def module_class(self, body: Function) -> Any:
        """A new class of module, not yet hooked by anyone, that computes `body(x)`."""
        return type("Fresh", (self.adapter.module_type,), {self.adapter.forward_method: lambda _, x: body(x)})

    def set_training(self, module: Module, training: bool) -> None:
        self.adapter.set_training(module, training)

    def freeze(self, module: Module, frozen: bool = True) -> None:
        """Freeze or unfreeze a whole module with one call."""
        look_up(module, "requires_grad_")(not frozen)

    def freeze_parameter(self, parameter: Tensor, frozen: bool = True) -> None:
        self._lean_on("frozen_weights")
        self.adapter.set_trainable(parameter, not frozen)

    def assign(self, parameter: Tensor, values: Any) -> None:
        self.adapter.assign(parameter, as_array(values))

    def move(self, module: Module, device: str) -> None:
        self._lean_on("moving")
        self.adapter.move(module, device)

    def add_buffer(self, module: Module, name: str, values: Any) -> None:
        look_up(module, "register_buffer")(name, self.tensor(values))

    def state_dict(self, module: Module) -> Any:
        self._lean_on("state_dicts")
        return look_up(module, "state_dict")()

    def load_state_dict(self, module: Module, state: Any) -> None:
        self._lean_on("state_dicts")
        self.adapter.load_state_dict(module, state)
