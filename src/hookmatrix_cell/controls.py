"""The controls of the features that `fw` itself offers. A case that uses one of them leans on it with no mark."""

from __future__ import annotations

import copy
import dataclasses
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from hookmatrix_cell.features import Feature, control, control_in_each_mode, control_on_ranks
from hookmatrix_cell.frameworks.base.lookup import look_up
from hookmatrix_cell.harness import Harness
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.protocol.hook_kinds import Hook
from hookmatrix_cell.protocol.modes import Family, Mode

# Small whole numbers are exact in bfloat16.
_BATCH = np.array([[1, 2], [3, -1]], "float32")
_WEIGHT = np.array([[2, 1], [-1, 3]], "float32")
_THIRDS = np.array([1, -2]) / 3


def of_mode(mode: Mode) -> list[Feature]:
    """What a case leans on by running in this mode. The saved modes share one feature."""
    if mode.family is Family.EAGER:
        return []
    if mode.family is Family.SAVED:
        return [saving]
    return [dataclasses.replace(_compiling, name=mode.name)]


def _check_outputs(fw: Harness) -> None:
    net, _ = fw.model()
    fw.expect("outputs", [fw.forward(net, X), fw.forward(net, Y)], [30 * X, 30 * Y])


@control_in_each_mode
def _compiling(fw: Harness) -> None:
    """A model gives the right results in this mode, and a compiled graph runs."""
    if fw.compiles_only_backward:
        fw.expect("input gradient", fw.backward(fw.model()[0], X).input, 30 * G)
    else:
        _check_outputs(fw)
    if fw.trial.ran_outside_mode and not fw.trial.mode_proven:
        fw.trial.invalid.append(f"the model was compiled, but the back end of {fw.mode} mode never ran it")


@control_in_each_mode
def saving(fw: Harness) -> None:
    """A model that is saved and read back gives the right outputs."""
    _check_outputs(fw)


@control
def models(fw: Harness) -> None:
    """Three modules in a chain give the right outputs."""
    _check_outputs(fw)


@control_in_each_mode
def gradients(fw: Harness) -> None:
    """A backward pass gives the right gradients, and the next one too."""
    net, _ = fw.model()
    first, second = fw.backward(net, X), fw.backward(net, X)
    fw.expect("input gradients", [first.input, second.input], [30 * G, 30 * G])
    if not fw.runs_saved_model:  # a loaded model has weights of its own
        fw.expect("weight gradients", second.weights, [15 * G * X, 10 * G * X, 6 * G * X])


@control_in_each_mode
def linear_layers(fw: Harness) -> None:
    """The framework's linear layer gives the right output."""
    net = fw.chain(fw.linear(_WEIGHT, Y), fw.scale(5))
    fw.expect("output", fw.forward(net, _BATCH), 5 * (_BATCH @ _WEIGHT + Y))


@control
def relu(fw: Harness) -> None:
    """The framework's ReLU gives the right output and gradient."""
    result = fw.backward(fw.relu(), X)
    fw.expect("results", [result.output, result.input], [np.maximum(X, 0), G * (X > 0)])


@control
def in_place_relu(fw: Harness) -> None:
    """A ReLU that works in place gives the right gradient."""
    net = fw.chain(fw.scale(3), fw.relu(inplace=True))
    fw.expect("input gradient", fw.backward(net, X).input, 3 * G * (X > 0))


@control
def sigmoid(fw: Harness) -> None:
    """The framework's sigmoid gives the right gradient."""
    output = 1 / (1 + np.exp(-X))
    fw.expect("input gradient", fw.backward(fw.sigmoid(), X).input, output * (1 - output) * G)


@control_in_each_mode
def sequential_containers(fw: Harness) -> None:
    """The framework's sequential container runs each of its members."""
    net = fw.chain(fw.sequential(fw.scale(2), fw.scale(3)), fw.scale(5))
    fw.expect("output", fw.forward(net, X), 30 * X)


def _check_recomputation(fw: Harness, *, reentrant: bool) -> None:
    result = fw.backward(fw.around(fw.recomputed(fw.scale(3), reentrant=reentrant)), X)
    fw.expect("input gradient", result.input, 30 * G)
    fw.expect("weight gradients", result.weights, [15 * G * X, 10 * G * X, 6 * G * X])


@control_in_each_mode
def reentrant_recomputation(fw: Harness) -> None:
    """A module that is recomputed in the reentrant way gives the right gradients."""
    _check_recomputation(fw, reentrant=True)


@control_in_each_mode
def non_reentrant_recomputation(fw: Harness) -> None:
    """A module that is recomputed in the non-reentrant way gives the right gradients."""
    _check_recomputation(fw, reentrant=False)


@control
def custom_gradients(fw: Harness) -> None:
    """A function with a hand-written gradient is differentiated by that gradient."""
    result = fw.backward(fw.custom_gradient(forward=3, backward=7), X)
    fw.expect("results", [result.output, result.input], [3 * X, 7 * G])


@control
def functional_gradients(fw: Harness) -> None:
    """The functional API gives the right gradient, twice over one graph."""
    pull = fw.pullback(fw.model()[0], X)
    fw.expect("input gradients", [pull(G), pull(Y)], [30 * G, 30 * Y])


@control
def second_derivatives(fw: Harness) -> None:
    """The second derivative of x³ is 6x."""
    fw.expect("second derivative", fw.second_derivative(fw.function(lambda x: x * x * x), X), 6 * X)


@control_in_each_mode
def accumulation(fw: Harness) -> None:
    """Two backward passes add up in a weight's stored gradient."""
    net, leaf = fw.model()
    fw.accumulate(net, X)
    fw.accumulate(net, Y)
    fw.expect("stored gradient", fw.stored_gradient(leaf.weight), 10 * G * (X + Y))


@control
def optimizers(fw: Harness) -> None:
    """Two steps of gradient descent give the right weight."""
    leaf = fw.scale(3)
    optimizer = fw.sgd(leaf, 0.5)
    fw.train_step(optimizer, leaf, X)
    fw.train_step(optimizer, leaf, Y)
    fw.expect("weight", leaf.weight, 3 - 0.5 * G * (X + Y))


@control_in_each_mode
def no_grad(fw: Harness) -> None:
    """A model gives the right outputs while gradient recording is off."""
    with fw.no_grad():
        _check_outputs(fw)


@control
def autocast(fw: Harness) -> None:
    """Under automatic casting a linear layer computes in bfloat16."""
    layer = fw.linear(_WEIGHT, [0, 0])
    with fw.autocast():
        output = fw.forward(layer, _BATCH)
    fw.expect("dtype", fw.dtype_of(output), "bfloat16")
    fw.expect("output", output * fw.tensor([1, 1]), _BATCH @ _WEIGHT)


def _check_dtype(fw: Harness, dtype: str) -> None:
    values = (_THIRDS * 1000).astype(dtype)
    fw.expect("tensor", fw.tensor(values), {dtype: values}, exact=True)


@control
def float16(fw: Harness) -> None:
    """A float16 tensor keeps its dtype and every bit."""
    _check_dtype(fw, "float16")


@control
def int32(fw: Harness) -> None:
    """An int32 tensor keeps its dtype and its values."""
    _check_dtype(fw, "int32")


@control
def float64(fw: Harness) -> None:
    """A float64 tensor keeps its dtype and every bit."""
    _check_dtype(fw, "float64")


@control
def float64_gradients(fw: Harness) -> None:
    """A float64 model keeps its dtype and every bit, forward and backward."""
    result = fw.backward(fw.scale(2, dtype="float64"), _THIRDS, seed=_THIRDS)
    fw.expect("results", [result.output, result.input], [{"float64": 2 * _THIRDS}] * 2, exact=True)


@control
def state_dicts(fw: Harness) -> None:
    """A module's state holds its weight, and another module can load it."""
    state = fw.state_dict(fw.scale(3))
    fw.expect("state", state, {"weight": [3, 3]})
    other = fw.scale(7)
    fw.load_state_dict(other, state)
    fw.expect("output", fw.forward(other, X), 3 * X)


@control
def moving(fw: Harness) -> None:
    """A model that goes to the host and back gives the right output."""
    net, _ = fw.model()
    fw.move(net, "cpu")
    fw.move(net, fw.adapter.device)
    fw.expect("output", fw.forward(net, X), 30 * X)


@control_in_each_mode
def frozen_weights(fw: Harness) -> None:
    """A frozen weight gets no gradient, and the others get theirs."""
    net, leaf = fw.model()
    fw.freeze_parameter(leaf.weight)
    fw.expect("weight gradients", fw.backward(net, X).weights, [15 * G * X, None, 6 * G * X])


@control
def buffer_assignment(fw: Harness) -> None:
    """A tensor can be assigned to a module's buffer."""
    leaf = fw.scale(3)
    fw.add_buffer(leaf, "kept", X)
    leaf.kept = fw.tensor(Y)
    fw.expect("buffer", leaf.kept, Y)


@control
def copying(fw: Harness) -> None:
    """A deep copy of a model gives the right gradient."""
    fw.expect("input gradient", fw.backward(copy.deepcopy(fw.model()[0]), X).input, 30 * G)


@control
def pickling(fw: Harness) -> None:
    """A model that is pickled and read back gives the right gradient."""
    net = pickle.loads(pickle.dumps(fw.model()[0]))
    fw.expect("input gradient", fw.backward(net, X).input, 30 * G)


@control
def views_of_a_changed_base(fw: Harness) -> None:
    """A view follows an in-place change to its base, in its values and in its gradient."""

    def body(x: Any) -> Any:
        base = x * 1.0
        view = look_up(base, "view")((2, 2))
        base[:2] *= 3.0
        return view

    result = fw.backward(fw.function(body), np.ones(4, "float32"), seed=1)
    fw.expect("output", result.output, [[3, 3], [1, 1]])
    fw.expect("input gradient", result.input, [3, 3, 1, 1])


def _operation(name: str, compute: Callable[[Any], Any]) -> Feature:
    def check(fw: Harness) -> None:
        fw.expect("result", compute(fw.tensor(X)), compute(X.copy()))

    return Feature(name=name, summary=f"A tensor's {name.replace('_', ' ')} gives what NumPy's does.", control=check)


def _added_in_place(x: Any) -> Any:
    x += x
    return x


@control
def signs(fw: Harness) -> None:
    """A tensor gives the signs of its values."""
    fw.expect("result", fw.tensor(X).sign(), np.sign(X))


@control
def printing(fw: Harness) -> None:
    """A tensor can be written as text, as in the message that refuses a hook's result."""
    fw.expect("has text", bool(repr(fw.tensor(X))), True)


@control
def zeros(fw: Harness) -> None:
    """A tensor of zeros can be made, as for the gradient of an unused output under a backward hook."""
    fw.expect("result", look_up(fw.tensor(X), "new_zeros")((2,)), [0, 0])


HOOK_OPERATIONS = (
    _operation("addition", lambda x: x + 1.0),
    _operation("in_place_addition", _added_in_place),
    _operation("subtraction", lambda x: x - 3.0),
    _operation("multiplication", lambda x: x * 2.0),
    _operation("division", lambda x: x / 2.0),
    _operation("negation", lambda x: -x),
    _operation("reshaping", lambda x: x.reshape((2, 1))),
    signs,
    zeros,
    printing,
)
"""What the suite's hooks need, and a run without hooks therefore may not."""


def _look_up_option(fw: Harness, kind: Hook, option: str) -> None:
    registration = look_up(fw.scale(3), fw.adapter.hook_names.get(kind, kind.value), option)
    fw.expect("callable", callable(registration), True)


@control
def with_kwargs_option(fw: Harness) -> None:
    """Registering a forward hook takes `with_kwargs`."""
    _look_up_option(fw, Hook.FORWARD, "with_kwargs")


@control
def always_call_option(fw: Harness) -> None:
    """Registering a forward hook takes `always_call`."""
    _look_up_option(fw, Hook.FORWARD, "always_call")


@control
def prepend_option(fw: Harness) -> None:
    """Registering a forward hook takes `prepend`."""
    _look_up_option(fw, Hook.FORWARD, "prepend")


@control_on_ranks
def ranks(fw: Harness) -> None:
    """Two ranks meet and add up a tensor."""
    fw.expect("sum", fw.adapter.sum_over_ranks(fw.tensor([X, Y][fw.rank])), X + Y)


BY_NAME = {
    value.name: value for name, value in globals().copy().items() if isinstance(value, Feature) and name[0] != "_"
} | {feature.name: feature for feature in HOOK_OPERATIONS}
