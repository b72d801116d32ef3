"""Hooks on the framework's own layers. The right values are those of the same layer with no hook."""

import contextlib
import dataclasses
from collections.abc import Callable

import numpy as np
import pytest

from hookmatrix_cell import Hook
from hookmatrix_cell.crossing.checks import attach_change, attach_observer
from hookmatrix_cell.crossing.kinds import KINDS, first_of
from hookmatrix_cell.crossing.reference import DOUBLED, Point
from hookmatrix_cell.features import Feature, control
from hookmatrix_cell.marks import needs, only_on, requires

SHAPE = (2, 2, 2)
INPUT = np.array([0.5, -1.25, 1.5, 0.75, -0.5, 1.0, 0.25, -1.5], "float32").reshape(SHAPE)
SEED = np.array([1.0, -0.5, 0.25, 2.0, -1.5, 0.75, 0.5, -1.0], "float32").reshape(SHAPE)
UNHOOKED_RESULTS = {}


def plainly(layer, x):
    return layer(x)


def on_itself(layer, x):
    """Attention whose query is also its key and its value."""
    return layer(x, x, x)


def with_memory(layer, x):
    return layer(x, x)


@dataclasses.dataclass(frozen=True)
class Layer:
    name: str
    makers: dict[str, Callable]
    """For each framework that has the layer, a function from its `nn` to one that keeps the input's shape."""
    call: Callable = plainly
    has_children: bool = False

    def build(self, fw):
        """The layer, with weights that are the same in every run."""
        layer = self.makers[fw.adapter.package.__name__](fw.adapter.package.nn)
        if fw.adapter.package.__name__ == "torch":  # the others make it on the device that is selected
            layer.to(fw.adapter.device)
        for number, weight in enumerate(trainable(fw, layer)):
            values = np.cos(np.arange(np.prod(weight.shape), dtype="float32") * 2 + number)
            fw.assign(weight, values.reshape(weight.shape))
        fw.set_training(layer, True)
        return layer

    def run(self, fw, layer, *, input_factor=1.0, pick=first_of):
        """The output and the gradients of the input and the first weight, as arrays."""

        def call(x):
            # Only the first argument is scaled, as a hook would.
            def first_scaled(first, *rest):
                return layer(first * input_factor, *rest)

            return pick(self.call(first_scaled, x * 1.0))

        x = fw.variable(INPUT)
        result = fw.adapter.backward(call, [x], fw.tensor(SEED), trainable(fw, layer), True)
        return [fw.numpy(value) for value in (result.output, result.input, result.weights[0])]

    def run_without_hooks(self, fw):
        """Computed once, since it is slow in MindSpore. Call it before adding a hook, which may be a global one."""
        if self.name not in UNHOOKED_RESULTS:
            UNHOOKED_RESULTS[self.name] = [np.array(value) for value in self.run(fw, self.build(fw))]
        return UNHOOKED_RESULTS[self.name]

    def feature(self):
        def check(fw):
            first, again = self.run(fw, self.build(fw)), self.run(fw, self.build(fw))
            fw.expect("shapes", [value.shape for value in first[:2]], [SHAPE, SHAPE])
            fw.expect("finite and not zero", [bool(np.isfinite(a).all() and a.any()) for a in first], [True] * 3)
            fw.expect("results", again, first)

        summary = "The layer gives an output and gradients, and the same ones each time."
        return Feature(name=f"{self.name}_layer_gradients", summary=summary, control=check)

    def fast_path_feature(self):
        def check(fw):
            layer = self.build(fw)
            in_training = fw.numpy(first_of(self.call(layer, fw.tensor(INPUT))))
            fw.set_training(layer, False)
            with fw.no_grad():
                output = fw.numpy(first_of(self.call(layer, fw.tensor(INPUT))))
            fw.expect("as in training", bool(np.allclose(output, in_training, 1e-4, 1e-5)), True)

        summary = "In evaluation without gradients, the layer gives the same output as in training."
        return Feature(name=f"{self.name}_fast_path", summary=summary, control=check)


def trainable(fw, layer):
    return [weight for weight in fw.adapter.parameters(layer) if is_trainable(weight)]


def is_trainable(weight):
    return not weight.stop_gradient if hasattr(weight, "stop_gradient") else weight.requires_grad


# With a small epsilon, a norm hides that its input was doubled, and over two features passes on almost no gradient.
# Paddle allows at most 1e-3, so its transformer layers keep their norms beside the residual path.
PRE_NORM = {"normalize_before": True, "layer_norm_eps": 1e-3}

LAYERS = [
    Layer(
        "linear",
        {
            "torch": lambda nn: nn.Linear(2, 2),
            "paddle": lambda nn: nn.Linear(2, 2),
            "mindspore": lambda nn: nn.Dense(2, 2),
            "jittor": lambda nn: nn.Linear(2, 2),
        },
    ),
    Layer(
        "convolution",
        {
            "torch": lambda nn: nn.Conv1d(2, 2, 3, padding=1),
            "paddle": lambda nn: nn.Conv1D(2, 2, 3, padding=1),
            "mindspore": lambda nn: nn.Conv1d(2, 2, 3),
        },
    ),
    Layer(
        "batch_norm",
        {
            "torch": lambda nn: nn.BatchNorm1d(2, eps=1.0),
            "paddle": lambda nn: nn.BatchNorm1D(2, epsilon=1e-3),
            "mindspore": lambda nn: nn.BatchNorm1d(2, eps=1.0),
        },
    ),
    Layer(
        "layer_norm",
        {
            "torch": lambda nn: nn.LayerNorm([2, 2], eps=1.0),
            "paddle": lambda nn: nn.LayerNorm([2, 2], epsilon=1e-3),
            "mindspore": lambda nn: nn.LayerNorm([2, 2], begin_norm_axis=1, begin_params_axis=1, epsilon=1.0),
            "jittor": lambda nn: nn.LayerNorm([2, 2], eps=1.0),
        },
    ),
    Layer(
        "lstm",
        {"torch": lambda nn: nn.LSTM(2, 2), "paddle": lambda nn: nn.LSTM(2, 2), "mindspore": lambda nn: nn.LSTM(2, 2)},
    ),
    Layer("gru", {"torch": lambda nn: nn.GRU(2, 2), "paddle": lambda nn: nn.GRU(2, 2)}),
    Layer(
        "attention",
        {
            "torch": lambda nn: nn.MultiheadAttention(2, 2, batch_first=True),
            "paddle": lambda nn: nn.MultiHeadAttention(2, 2),
            "mindspore": lambda nn: nn.MultiheadAttention(2, 2, batch_first=True),
        },
        call=on_itself,
        has_children=True,
    ),
    Layer(
        "encoder",
        {
            "torch": lambda nn: nn.TransformerEncoderLayer(2, 2, 2, 0.0, layer_norm_eps=1.0, batch_first=True),
            "paddle": lambda nn: nn.TransformerEncoderLayer(2, 2, 2, 0.0, **PRE_NORM),
        },
        has_children=True,
    ),
    Layer(
        "encoder_stack",
        {
            "torch": lambda nn: nn.TransformerEncoder(
                nn.TransformerEncoderLayer(2, 2, 2, 0.0, layer_norm_eps=1.0, batch_first=True), 2
            ),
            "paddle": lambda nn: nn.TransformerEncoder(nn.TransformerEncoderLayer(2, 2, 2, 0.0, **PRE_NORM), 2),
        },
        has_children=True,
    ),
    Layer(
        "decoder",
        {
            "torch": lambda nn: nn.TransformerDecoderLayer(2, 2, 2, 0.0, layer_norm_eps=1.0, batch_first=True),
            "paddle": lambda nn: nn.TransformerDecoderLayer(2, 2, 2, 0.0, **PRE_NORM),
        },
        call=with_memory,
        has_children=True,
    ),
]
FEATURES = {layer.name: layer.feature() for layer in LAYERS}
MARKS = {layer.name: [only_on(*layer.makers), needs(FEATURES[layer.name])] for layer in LAYERS}
# A backward hook inside an encoder makes its query another tensor than its key, for which attention has other code.
for name in ("encoder", "encoder_stack"):
    MARKS[name].append(needs(FEATURES["attention"]))
WITH_CHILDREN = [layer for layer in LAYERS if layer.has_children]
FAST_PATH_MARKS = {layer.name: [*MARKS[layer.name], needs(layer.fast_path_feature())] for layer in WITH_CHILDREN}


def crossed(layers, kinds, marks=MARKS):
    parameters = [
        pytest.param(layer, kind, id=f"{layer.name}-{kind.name}", marks=[*marks[layer.name], *kind.marks])
        for layer in layers
        for kind in kinds
    ]
    return pytest.mark.parametrize(("layer", "kind"), parameters)


def kinds_named(*names):
    return [kind for kind in KINDS if kind.name in names]


def expect_same(fw, label, observed, expected):
    """Two routes through a layer may round differently, and a recorded value must hold on every device."""
    fw.expect(label, [bool(np.allclose(a, b, 1e-4, 1e-5)) for a, b in zip(observed, expected, strict=True)], [True] * 3)


@crossed(LAYERS, [kind for kind in KINDS if kind.result and kind.point is not Point.SAVED])
def test_hook_applies_on_a_built_in_layer(fw, layer, kind):
    """A doubling hook of each kind changes a layer's output and gradients just as doubling by hand does."""
    output, of_input, of_weight = layer.run_without_hooks(fw)
    if kind.point is Point.INPUT:
        expected = layer.run(fw, layer.build(fw), input_factor=2.0)
    elif kind.point is Point.OUTPUT:
        expected = [2 * output, 2 * of_input, 2 * of_weight]
    elif kind.point is Point.GRAD_OUTPUT:
        expected = [output, 2 * of_input, 2 * of_weight]
    elif kind.point is Point.GRAD_INPUT:
        expected = [output, of_input + through_first_argument(fw, layer), of_weight]
    else:
        expected = [output, of_input, 2 * of_weight]

    observed = layer.run(fw, attach_change(fw, kind, layer.build(fw), DOUBLED))
    expect_same(fw, "output and gradients are right", observed, expected)


def through_first_argument(fw, layer):
    """The share of the input's gradient that flows through the layer's first argument."""
    module, constant = layer.build(fw), fw.tensor(INPUT)

    def call(x):
        return first_of(layer.call(lambda first, *rest: module(x, *rest), constant))

    return fw.numpy(fw.adapter.backward(call, [fw.variable(INPUT)], fw.tensor(SEED), [], True).input)


@crossed(LAYERS, KINDS)
def test_observer_on_a_built_in_layer(fw, layer, kind):
    """An observing hook of each kind fires once on a layer, changes nothing and causes no warning."""
    expected = layer.run_without_hooks(fw)
    calls = []
    observed = layer.run(fw, attach_observer(fw, kind, layer.build(fw), calls, readable=False))

    expect_same(fw, "output and gradients are right", observed, expected)
    fw.expect("calls", min(len(calls), 1) if kind.point is Point.SAVED else len(calls), 1)
    fw.expect_no_warning()


def children_with_weights(fw, module):
    """Each module below this one that computes something with weights, by its name."""
    walk = next(name for name in ("cells_and_names", "named_sublayers", "named_modules") if hasattr(module, name))
    return {
        name: child
        for name, child in getattr(module, walk)()
        if child is not module and trainable(fw, child) and "List" not in type(child).__name__
    }


def calls_of_children(fw, kind, module):
    calls = {name: [] for name in children_with_weights(fw, module)}
    for name, child in children_with_weights(fw, module).items():
        attach_observer(fw, kind, child, calls[name], readable=False)
    return calls


def expect_each_fired_once(fw, calls):
    fw.expect("children whose hook did not fire once", [name for name in calls if len(calls[name]) != 1], [])


@crossed(WITH_CHILDREN, kinds_named("forward_pre", "forward", "global_forward", "backward"))
def test_hooks_fire_on_the_children_of_a_built_in_layer(fw, layer, kind):
    """Each child of a layer that has weights is called as a module, so its hook fires once."""
    expected = layer.run_without_hooks(fw)
    module = layer.build(fw)
    calls = calls_of_children(fw, kind, module)

    expect_same(fw, "output and gradients are right", layer.run(fw, module), expected)
    expect_each_fired_once(fw, calls)


@crossed(WITH_CHILDREN[1:], [kind for kind in KINDS if kind.is_forward], FAST_PATH_MARKS)
def test_hook_on_a_child_applies_on_the_fast_path(fw, layer, kind):
    """In evaluation without gradients, where a layer may take a fused path, a hook on one child still applies."""

    def output(*, hooked, fast):
        module = layer.build(fw)
        if hooked:
            children = children_with_weights(fw, module)
            attach_change(fw, kind, next(children[name] for name in children if name.endswith("norm1")), DOUBLED)
        fw.set_training(module, not fast)
        with fw.no_grad() if fast else contextlib.nullcontext():
            return fw.numpy(first_of(layer.call(module, fw.tensor(INPUT))))

    on_fast_path = output(hooked=True, fast=True)
    fw.expect("as in training", bool(np.allclose(on_fast_path, output(hooked=True, fast=False), atol=1e-5)), True)
    fw.expect("changed", not np.allclose(on_fast_path, output(hooked=False, fast=True), atol=1e-5), True)


ENCODER_STACK = next(layer for layer in LAYERS if layer.name == "encoder_stack")


def evaluate_with_padding(fw, stack):
    fw.set_training(stack, False)
    with fw.no_grad():
        return stack(fw.tensor(INPUT), src_key_padding_mask=fw.tensor(np.array([[False, False], [False, True]])))


@control
def padding_masks(fw):
    """A stack of encoders is evaluated under a padding mask, for which torch uses nested tensors."""
    fw.expect("shape", fw.numpy(evaluate_with_padding(fw, ENCODER_STACK.build(fw))).shape, SHAPE)


@crossed([ENCODER_STACK], kinds_named("forward_pre", "forward"))
@only_on("torch")
@needs(padding_masks)
def test_hook_receives_a_plain_tensor_under_a_padding_mask(fw, layer, kind):
    """A hook on one layer of a stack receives the same shapes in evaluation as in training."""
    stack, nested = layer.build(fw), []
    kind.register(fw, stack.layers[0], lambda module, args, *rest: nested.append(args[0].is_nested))

    evaluate_with_padding(fw, stack)
    fw.expect("nested", nested, [False])


def last_state(output):
    """The hidden state of a recurrent layer, which an LSTM holds in a pair inside its output."""
    return first_of(output[1])


@requires(Hook.BACKWARD)
@crossed([layer for layer in LAYERS if layer.name in {"lstm", "gru"}], kinds_named("backward_pre", "backward"))
def test_backward_hook_fires_when_only_the_state_is_used(fw, layer, kind):
    """A backward hook on a recurrent layer fires when the loss uses only its last hidden state."""
    calls = []
    observed = layer.run(fw, attach_observer(fw, kind, layer.build(fw), calls, readable=False), pick=last_state)

    expect_same(fw, "output and gradients are right", observed, layer.run(fw, layer.build(fw), pick=last_state))
    fw.expect("calls", len(calls), 1)
