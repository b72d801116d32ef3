"""Backward hooks and backward pre-hooks on modules."""

import numpy as np
import pytest

from hookmatrix_cell import Hook, hooks
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import (
    at_backward_sites,
    compiled_too,
    in_python_modes,
    in_slow_modes_too,
    needs_no_hook,
)


def two_outputs(x):
    return x * 3.0, x * 7.0


def clear_first(x):
    x[0] = 0.0
    return x


def use_both(child, x):
    first, second = child(x)
    return first * 5.0 + second * 2.0


@in_slow_modes_too
@at_backward_sites
def test_backward_hook_replaces_the_gradient(fw, site):
    """What the hook returns is the gradient that flows on, in every pass; the output is untouched."""
    net, leaf = fw.model()
    site.register(fw, leaf, site.plus_one)

    first, second = fw.backward(net, X), fw.backward(net, X)
    fw.expect("output", first.output, 30 * X)
    fw.expect("input gradients", [first.input, second.input], [site.result(lambda value: value + 1)] * 2)


def test_backward_hook_on_relu(fw):
    """On ReLU at [-1, 2] the hook receives ([0, 1],) and ([1, 1],), and its result replaces the input gradient."""
    relu = fw.relu()
    spy, calls = fw.spy(relu=relu)
    fw.on_backward(relu, lambda *args: spy(*args) or hooks.grad_input_minus_three(*args))

    result = fw.backward(relu, np.array([-1, 2], "float32"), seed=[1, 1])
    fw.expect("calls", calls, [("relu", ([0, 1],), ([1, 1],))])
    fw.expect("input gradient", result.input, [-3, -2])


@compiled_too
@needs_no_hook
def test_observing_backward_hook_changes_nothing(fw):
    """Outputs and gradients are right with a backward hook on a ReLU that only observes."""
    relu = fw.relu()
    fw.on_backward(relu, hooks.observe)

    result = fw.backward(fw.around(relu), X)
    fw.expect("output", result.output, 10 * np.maximum(X, 0))
    fw.expect("input gradient", result.input, 10 * G * (X > 0))


@compiled_too
def test_backward_hook_on_a_built_in_layer_fires(fw):
    """A backward hook on a ReLU fires, as its change to the gradient shows."""
    relu = fw.relu()
    fw.on_backward(relu, hooks.grad_input_plus_one)

    fw.expect("input gradient", fw.backward(fw.around(relu), X).input, 2 * (5 * G * (X > 0) + 1))


@compiled_too
def test_backward_hook_applies_inside_a_sequential_container(fw):
    """A backward hook on a member of the framework's own sequential container applies."""
    leaf = fw.scale(3)
    fw.on_backward(leaf, hooks.grad_input_plus_one)

    fw.expect("input gradient", fw.backward(fw.sequential(fw.scale(2), leaf), X).input, 2 * (3 * G + 1))


@in_python_modes
def test_backward_hook_receives_module_and_gradients(fw):
    """It receives the module, then tuples of the gradients of its inputs and of its outputs, fresh in each pass."""
    net, leaf = fw.model()
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, spy)

    fw.expect("input gradients", [fw.backward(net, X, seed=seed).input for seed in (G, Y)], [30 * G, 30 * Y])
    fw.expect("calls", calls, [("leaf", (15 * G,), (5 * G,)), ("leaf", (15 * Y,), (5 * Y,))])


@in_python_modes
def test_backward_pre_hook_receives_module_and_gradients(fw):
    """It receives the module and a tuple of the gradients of its outputs."""
    net, leaf = fw.model()
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward_pre(leaf, spy)

    fw.expect("input gradient", fw.backward(net, X).input, 30 * G)
    fw.expect("calls", calls, [("leaf", (5 * G,))])


@compiled_too
def test_backward_hook_leaves_its_own_weights_alone(fw):
    """A replaced input gradient reaches earlier weights, but not the module's own."""
    net, leaf = fw.model()
    fw.on_backward(leaf, hooks.grad_input_doubled)

    fw.expect("weight gradients", fw.backward(net, X).weights, [30 * G * X, 10 * G * X, 6 * G * X])


@compiled_too
def test_backward_pre_hook_reaches_its_own_weights(fw):
    """A replaced output gradient is what the module's own weights learn from."""
    net, leaf = fw.model()
    fw.on_backward_pre(leaf, hooks.grad_output_doubled)

    fw.expect("weight gradients", fw.backward(net, X).weights, [30 * G * X, 20 * G * X, 6 * G * X])


@in_python_modes
def test_backward_hook_covers_a_module_of_several_operations(fw):
    """The gradients are those at the module's edges, not those of its last operation."""
    inner = fw.chain(fw.scale(3), fw.scale(7))
    spy, calls = fw.spy(inner=inner)
    fw.on_backward(inner, spy)

    fw.backward(fw.around(inner), X)
    fw.expect("calls", calls, [("inner", (105 * G,), (5 * G,))])


@in_python_modes
def test_backward_hook_with_several_inputs(fw):
    """Each input has its own gradient, in order, and each can be replaced."""
    leaf = fw.variadic(lambda a, b, c: a * 3.0 + b * 7.0 + c * 5.0)
    spy, calls = fw.spy(leaf=leaf)

    def hook(module, grad_input, grad_output):
        spy(module, grad_input, grad_output)
        return grad_input[0] + 1.0, grad_input[1] * 2.0, grad_input[2]

    fw.on_backward(leaf, hook)

    fw.expect("input gradients", fw.backward(leaf, X, Y, X).inputs, [3 * G + 1, 14 * G, 5 * G])
    fw.expect("calls", calls, [("leaf", (3 * G, 7 * G, 5 * G), (G,))])


@in_python_modes
def test_backward_hook_with_an_input_that_is_no_tensor(fw):
    """Such an input keeps its place among the gradients, as None."""
    leaf = fw.variadic(lambda factor, x: x * factor)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, spy)

    fw.expect("input gradient", fw.backward(fw.parent(lambda child, x: child(3.0, x), leaf), X).input, 3 * G)
    fw.expect("calls", calls, [("leaf", (None, 3 * G), (G,))])


def test_backward_hook_with_an_input_that_needs_no_gradient(fw):
    """A constant keeps its place among the gradients, and the replacement for the input after it counts."""
    leaf = fw.variadic(lambda constant, x: x * constant)
    fw.on_backward(leaf, lambda module, grad_input, grad_output: (grad_input[0], grad_input[1] + 1.0))

    net = fw.parent(lambda child, x: child(fw.tensor(Y), x), leaf)
    fw.expect("input gradient", fw.backward(net, X).input, Y * G + 1)


@in_python_modes
def test_backward_hook_with_a_keyword_input(fw):
    """Only positional inputs appear among the gradients; a keyword's gradient flows past the hook."""
    leaf = fw.variadic(lambda x, shift: x * 3.0 + shift * 7.0)
    fw.on_backward(leaf, hooks.grad_input_doubled)

    fw.expect("input gradient", fw.backward(fw.parent(lambda child, x: child(x, shift=x), leaf), X).input, 13 * G)


@in_python_modes
def test_backward_hook_with_several_outputs(fw):
    """The hook fires once, with each output's gradient in order."""
    leaf = fw.function(two_outputs)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, spy)

    fw.expect("input gradient", fw.backward(fw.parent(use_both, leaf), X).input, 29 * G)
    fw.expect("calls", calls, [("leaf", (29 * G,), (5 * G, 2 * G))])


@compiled_too
def test_backward_pre_hook_with_several_outputs(fw):
    """Each output's gradient can be replaced on its own."""

    def change_both(*args):
        return args[-1][0] + 1.0, args[-1][1] * 2.0

    leaf = fw.function(two_outputs)
    fw.on_backward_pre(leaf, change_both)

    fw.expect("input gradient", fw.backward(fw.parent(use_both, leaf), X).input, 3 * (5 * G + 1) + 7 * 4 * G)


@in_python_modes
def test_unused_output_has_no_gradient(fw):
    """An output that the loss does not use keeps its place, as None."""
    leaf = fw.function(two_outputs)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, spy)

    fw.backward(fw.parent(lambda child, x: child(x)[1] * 5.0, leaf), X)
    fw.expect("calls", calls, [("leaf", (35 * G,), (None, 5 * G))])


@in_python_modes
def test_backward_pre_hook_with_an_unused_output(fw):
    """The unused output keeps its place, as None, and the replacement for the one after it counts."""
    leaf = fw.function(two_outputs)
    spy, calls = fw.spy()
    fw.on_backward_pre(leaf, lambda *args: spy(*args[-1]) or (args[-1][0], args[-1][1] + 1.0))

    net = fw.parent(lambda child, x: child(x)[1] * 5.0, leaf)
    fw.expect("input gradient", fw.backward(net, X).input, 7 * (5 * G + 1))
    fw.expect("calls", calls, [(None, 5 * G)])


@pytest.mark.parametrize(("container", "key"), [("dict", "y"), ("list", 0)], ids=["dict", "list"])
def test_backward_hook_fires_whatever_holds_the_output(fw, container, key):
    """A backward hook fires on a module that returns its tensor in a dict or a list."""
    leaf = fw.function(lambda x: {"y": x * 3.0} if container == "dict" else [x * 3.0])
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, spy)

    fw.expect("input gradient", fw.backward(fw.parent(lambda child, x: child(x)[key] * 5.0, leaf), X).input, 15 * G)
    fw.expect("calls", calls, [("leaf", (15 * G,), (5 * G,))])


@in_python_modes
def test_backward_hook_fires_when_only_weights_need_gradients(fw):
    """On a first layer, whose input needs no gradient, the hook fires with None for it."""
    leaf = fw.scale(3)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, spy)

    fw.expect("weight gradients", fw.backward(leaf, X, for_inputs=False).weights, [G * X])
    fw.expect("calls", calls, [("leaf", (None,), (G,))])


def test_backward_hook_gets_none_for_each_of_two_inputs_without_gradients(fw):
    """If only weights are differentiated, the hook still gets one entry for each input."""
    weighted = fw.scale(3)
    leaf = fw.binary(lambda x, other: weighted(x + other))
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, spy)

    net = fw.parent(lambda child, x: leaf(x, fw.tensor(Y)), weighted)
    fw.expect("weight gradients", fw.backward(net, X, for_inputs=False).weights, [G * (X + Y)])
    fw.expect("calls", calls, [("leaf", (None, None), (G,))])


@in_python_modes
def test_backward_pre_hook_fires_when_only_weights_need_gradients(fw):
    """On a first layer, the pre-hook's result still changes the weight's gradient."""
    leaf = fw.scale(3)
    fw.on_backward_pre(leaf, hooks.grad_output_doubled)

    fw.expect("weight gradients", fw.backward(leaf, X, for_inputs=False).weights, [2 * G * X])


@at_backward_sites
def test_backward_hook_waits_for_a_backward_pass(fw, site):
    """Forward calls, with or without gradient recording, fire no backward hook then or later."""
    net, leaf = fw.model()
    spy, calls = fw.spy()
    site.register(fw, leaf, spy)

    fw.expect("output", fw.forward(net, X), 30 * X)
    with fw.no_grad():
        fw.expect("output without gradients", fw.forward(net, X), 30 * X)
    fw.expect("calls before", len(calls), 0)
    fw.backward(net, X)
    fw.expect("calls after", len(calls), 1)


@in_python_modes
def test_backward_hook_on_a_module_called_twice(fw):
    """Each use of a shared module gets a call with its own gradients, the later use first."""
    leaf = fw.scale(3)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, spy)

    fw.backward(fw.parent(lambda child, x: child(child(x) * 5.0), leaf), X)
    fw.expect("calls", calls, [("leaf", (3 * G,), (G,)), ("leaf", (45 * G,), (15 * G,))])


@in_python_modes
def test_backward_hook_on_a_module_in_two_branches(fw):
    """Uses side by side each pair their own input gradient with their own output gradient."""
    leaf = fw.scale(3)
    fw.on_backward(leaf, lambda module, grad_input, grad_output: (grad_input[0] * grad_output[0],))

    net = fw.parent(lambda child, x: child(x * 2.0) * 5.0 + child(x) * 7.0, leaf)
    fw.expect("input gradient", fw.backward(net, X).input, 2 * 3 * (5 * G) ** 2 + 3 * (7 * G) ** 2)


@in_python_modes
def test_backward_hook_sees_only_its_modules_share(fw):
    """With a connection around the module, the hook changes only the gradient that came through it."""
    leaf = fw.scale(3)
    fw.on_backward(leaf, hooks.grad_input_doubled)

    net = fw.around(fw.parent(lambda child, x: child(x) + x * 7.0, leaf))
    fw.expect("input gradient", fw.backward(net, X).input, 10 * (6 + 7) * G)


@at_backward_sites
def test_backward_hook_fires_in_each_pass_over_one_graph(fw, site):
    """The functional gradient API fires the hook, and again when the same graph is differentiated twice."""
    net, leaf = fw.model()
    site.register(fw, leaf, site.doubled)

    pull = fw.pullback(net, X)
    fw.expect("input gradients", [pull(G), pull(Y)], [60 * G, 60 * Y])


@at_backward_sites
def test_backward_hook_may_receive_and_return_zeros(fw, site):
    """A gradient of zeros is a gradient: it fires the hook, and as a result it replaces."""
    results = [fw.tensor(Y), fw.tensor([0, 0])]
    net, leaf = fw.model()
    site.register(fw, leaf, lambda *args: (results.pop(0),))

    fw.expect("zeros received", fw.backward(net, X, seed=[0, 0]).input, site.factor * Y)
    fw.expect("zeros returned", fw.backward(net, X).input, [0, 0])


@at_backward_sites
def test_backward_hook_sees_infinite_gradients(fw, site):
    """Infinities and NaN reach a module's hook as they are, and what it returns is not cleaned either."""
    seed = np.array([np.inf, np.nan], "float32")
    net, leaf = fw.model()
    spy, calls = fw.spy()
    site.register(fw, leaf, lambda *args: spy(*args[-1]) or (fw.tensor(seed[::-1]),))

    fw.expect("input gradient", fw.backward(net, X, seed=seed).input, seed[::-1])
    fw.expect("calls", calls, [(seed,)])


def test_in_place_relu_after_a_backward_hook(fw):
    """An observing backward hook does not forbid changing the module's output in place."""
    leaf, relu = fw.scale(3), fw.relu(inplace=True)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, spy)

    fw.expect("input gradient", fw.backward(fw.chain(leaf, relu), X).input, 3 * G * (X > 0))
    fw.expect("calls", calls, [("leaf", (3 * G * (X > 0),), (G * (X > 0),))])


def test_assignment_into_the_output_after_a_backward_hook(fw):
    """Overwriting an element of the module's output shows in the gradient that the hook receives."""
    leaf = fw.scale(3)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, spy)

    fw.expect("input gradient", fw.backward(fw.chain(leaf, fw.function(clear_first)), X).input, 3 * G * [0, 1])
    fw.expect("calls", calls, [("leaf", (3 * G * [0, 1],), (G * [0, 1],))])


def test_backward_hook_on_a_module_that_works_in_place(fw):
    """A module that changes its input in place can have a backward hook."""
    leaf = fw.function(clear_first)
    fw.on_backward(leaf, hooks.grad_input_plus_one)

    fw.expect("input gradient", fw.backward(fw.around(leaf), X).input, 2 * (5 * G * [0, 1] + 1))


def test_backward_hook_in_a_second_derivative(fw):
    """A doubling hook on x³ is differentiated with the first derivative and not applied again: 12x."""

    def doubled(module, grad_input, grad_output):
        # MindSpore calls the hook in the second pass too, without a gradient.
        return None if grad_input[0] is None else (grad_input[0] * 2.0,)

    cube = fw.function(lambda x: x * x * x)
    fw.on_backward(cube, doubled)

    fw.expect("second derivative", fw.second_derivative(cube, X), 12 * X)


@at_backward_sites
def test_backward_hooks_keep_float64(fw, site):
    """Gradients pass through module hooks with their dtype and every bit."""
    seed = np.array([1, -2]) / 3
    leaf = fw.scale(2, dtype="float64")
    site.register(fw, leaf, site.doubled)

    fw.expect("input gradient", fw.backward(leaf, seed, seed=seed).input, {"float64": 4 * seed}, exact=True)


def test_plain_backward_hook_on_one_operation(fw):
    """`register_backward_hook`, which torch keeps beside its full hook, works on a ReLU until it is removed."""
    relu = fw.relu()
    spy, calls = fw.spy(relu=relu)
    handle = fw.register(Hook.PLAIN_BACKWARD, relu, lambda *args: spy(*args) or hooks.grad_input_plus_one(*args))

    fw.expect("hooked", fw.backward(relu, X).input, G * (X > 0) + 1)
    handle.remove()
    fw.expect("removed", fw.backward(relu, X).input, G * (X > 0))
    fw.expect("calls", calls, [("relu", (G * (X > 0),), (G,))])
