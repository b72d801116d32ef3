"""Hooks on the gradient of one tensor."""

import numpy as np
import pytest

from hookmatrix_cell import control, controls, hooks
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import compiled_too, in_python_modes, in_slow_modes_too, needs, not_in_sot


@in_python_modes
@not_in_sot
def test_tensor_hook_doubles_a_gradient(fw):
    """A hook that doubles the gradient of y = x * [1, 2] gives dx = [2, 4]."""

    def body(x):
        y = x * fw.tensor([1, 2])
        fw.on_grad(y, hooks.doubled)
        return y

    fw.expect("input gradient", fw.backward(fw.function(body), X, seed=[1, 1]).input, [2, 4])


@in_slow_modes_too
def test_tensor_hook_inside_a_model_applies(fw):
    """A hook that the model puts on an intermediate value changes its gradient in every pass, and not the value."""

    def body(x):
        y = x * 3.0
        y.register_hook(hooks.plus_one)
        return y

    net = fw.around(fw.function(body))
    first, second = fw.backward(net, X), fw.backward(net, X)
    fw.expect("output", first.output, 30 * X)
    fw.expect("input gradients", [first.input, second.input], [6 * (5 * G + 1)] * 2)


@in_python_modes
@not_in_sot
def test_tensor_hook_receives_the_gradient(fw):
    """A hook on an intermediate value receives its gradient alone, once; returning nothing changes nothing."""
    spy, calls = fw.spy()

    fw.expect("input gradient", fw.backward(fw.around(fw.tap(spy)), X).input, 10 * G)
    fw.expect("calls", calls, [(5 * G,)])


@compiled_too
def test_hook_on_an_input_replaces_its_gradient(fw):
    """A hook on a leaf tensor changes that tensor's gradient and no other, in every pass."""
    net, _ = fw.model()
    x = fw.variable(X)
    fw.on_grad(x, hooks.plus_one)

    first, second = fw.backward(net, x), fw.backward(net, x)
    fw.expect("input gradients", [first.input, second.input], [30 * G + 1] * 2)
    fw.expect("weight gradients", first.weights, [15 * G * X, 10 * G * X, 6 * G * X])


@in_python_modes
def test_observing_hook_on_an_input(fw):
    """A hook on a leaf tensor that returns nothing receives the gradient and leaves it."""
    net, _ = fw.model()
    x = fw.variable(X)
    spy, calls = fw.spy()
    fw.on_grad(x, spy)

    fw.expect("input gradient", fw.backward(net, x).input, 30 * G)
    fw.expect("calls", calls, [(30 * G,)])


@compiled_too
def test_hook_on_a_parameter_replaces_its_gradient(fw):
    """A hook on a weight changes that weight's gradient and no other."""
    net, leaf = fw.model()
    fw.on_grad(leaf.weight, hooks.plus_one)

    result = fw.backward(net, X)
    fw.expect("weight gradients", result.weights, [15 * G * X, 10 * G * X + 1, 6 * G * X])
    fw.expect("input gradient", result.input, 30 * G)


@compiled_too
def test_tensor_hook_receives_the_sum_of_a_fan_out(fw):
    """A value that is used twice fires its hook once, on the summed gradient."""

    def body(x):
        y = x * 3.0
        y.register_hook(hooks.plus_one)
        return y * 5.0 + y * 7.0

    fw.expect("input gradient", fw.backward(fw.function(body), X).input, 3 * (12 * G + 1))


@compiled_too
def test_hook_on_a_shared_parameter_receives_the_sum(fw):
    """A weight that is used twice fires its hook once, on the summed gradient."""

    def twice(child, x):
        return child(child(x))

    leaf = fw.scale(3)
    fw.on_grad(leaf.weight, hooks.plus_one)

    fw.expect("weight gradients", fw.backward(fw.parent(twice, leaf), X).weights, [6 * G * X + 1])


@compiled_too
def test_tensor_hooks_chain_in_registration_order(fw):
    """Each of three hooks on one intermediate value receives the result of the one before."""

    def body(x):
        y = x * 3.0
        y.register_hook(hooks.plus_one)
        y.register_hook(hooks.doubled)
        y.register_hook(hooks.minus_three)
        return y * 5.0

    fw.expect("input gradient", fw.backward(fw.function(body), X).input, 3 * (2 * (5 * G + 1) - 3))


@in_python_modes
@not_in_sot
def test_observer_on_a_tensor_keeps_a_replacement(fw):
    """Observers before and after a replacing hook see the old and the new gradient, and undo nothing."""
    spy, calls = fw.spy()

    fw.expect("input gradient", fw.backward(fw.around(fw.tap(spy, hooks.plus_one, spy)), X).input, 2 * (5 * G + 1))
    fw.expect("calls", calls, [(5 * G,), (5 * G + 1,)])


@compiled_too
def test_tensor_hook_added_after_use_applies(fw):
    """A hook applies to uses of the tensor that came before it was registered."""

    def body(x):
        y = x * 3.0
        z = y * 5.0
        y.register_hook(hooks.doubled)
        return z

    fw.expect("input gradient", fw.backward(fw.function(body), X).input, 30 * G)


@compiled_too
def test_tensor_hook_removed_before_the_backward_pass(fw):
    """Removing one of two hooks from an intermediate value leaves the other."""

    def body(x):
        y = x * 3.0
        handle = y.register_hook(hooks.doubled)
        y.register_hook(hooks.plus_one)
        handle.remove()
        return y * 5.0

    fw.expect("input gradient", fw.backward(fw.function(body), X).input, 3 * (5 * G + 1))


@control
def chunks(fw):
    """The two halves of a tensor each pass their own gradient back."""

    def body(x):
        first, second = (x * 3.0).chunk(2)
        return first * 5.0 + second * 7.0

    fw.expect("input gradient", fw.backward(fw.function(body), X, seed=[1]).input, [15, 21])


@needs(chunks)
@in_python_modes
@not_in_sot
def test_hooks_on_sibling_outputs_stay_apart(fw):
    """When one operation has two results, a hook on the second sees only the second's gradient."""
    spy, calls = fw.spy()

    def body(x):
        first, second = (x * 3.0).chunk(2)
        fw.on_grad(second, lambda grad: spy(grad) or grad * 2.0)
        return first * 5.0 + second * 7.0

    fw.expect("input gradient", fw.backward(fw.function(body), X, seed=[1]).input, [15, 42])
    fw.expect("calls", calls, [([7],)])


@in_python_modes
@not_in_sot
def test_hook_on_an_unused_value_does_not_fire(fw):
    """Only values on a path to the loss fire their hooks."""
    spy, calls = fw.spy()

    def body(x):
        used, unused = x * 3.0, x * 7.0
        fw.on_grad(used, lambda grad: spy("used"))
        fw.on_grad(unused, lambda grad: spy("unused"))
        return used

    fw.backward(fw.function(body), X)
    fw.expect("calls", calls, [["used"]])


@in_python_modes
@not_in_sot
def test_tensor_hook_does_not_change_a_gradient_shared_with_another(fw):
    """A sum hands one gradient to both its terms; replacing it for one term leaves the other's."""

    def body(x):
        a, b = x * 3.0, x * 7.0
        fw.on_grad(a, hooks.doubled)
        fw.on_grad(b, hooks.plus_one)
        return a + b

    fw.expect("input gradient", fw.backward(fw.function(body), X).input, 6 * G + 7 * (G + 1))


def test_tensor_hook_on_a_broadcast_value(fw):
    """A value that was broadcast gets a gradient of its own shape, already summed."""
    spy, calls = fw.spy()
    batch = np.stack([X, Y])
    net = fw.chain(fw.scale(3), fw.tap(spy), fw.function(lambda x: x * fw.tensor(batch)))

    fw.backward(net, X)
    fw.expect("calls", calls, [(G * (X + Y),)])


@in_python_modes
@not_in_sot
def test_tensor_hook_on_a_view(fw):
    """A hook on a view receives a gradient of the view's shape, and changes only what flows through the view."""
    spy, calls = fw.spy()

    def body(x):
        base = x * 3.0
        view = base.view((2, 1))
        fw.on_grad(view, lambda grad: spy(grad) or grad * 2.0)
        return view.view((2,)) * 5.0 + base

    fw.expect("input gradient", fw.backward(fw.function(body), X).input, 3 * (10 + 1) * G)
    fw.expect("calls", calls, [(5 * G.reshape(2, 1),)])


@needs(controls.views_of_a_changed_base)
def test_tensor_hook_on_a_view_whose_base_changed_in_place(fw):
    """A view can be hooked after part of its base was changed in place."""

    def body(x):
        base = x * 1.0
        view = base.view((2, 2))
        base[:2] *= 3.0
        fw.on_grad(view, hooks.doubled)
        return view

    result = fw.backward(fw.function(body), np.ones(4, "float32"), seed=1)
    fw.expect("output", result.output, [[3, 3], [1, 1]])
    fw.expect("input gradient", result.input, [6, 6, 2, 2])


@in_python_modes
@not_in_sot
def test_tensor_hook_stays_with_the_value_before_an_in_place_change(fw):
    """A hook registered before an in-place operation receives the gradient of the earlier value."""
    spy, calls = fw.spy()

    def body(x):
        y = x * 3.0
        fw.on_grad(y, spy)
        y[0] = 0.0
        return y

    fw.backward(fw.function(body), X)
    fw.expect("calls", calls, [(G * [0, 1],)])


def test_tensor_hook_fires_in_each_pass_over_one_graph(fw):
    """The functional gradient API fires the hook, and again each time the same graph is differentiated."""
    pull = fw.pullback(fw.around(fw.tap(hooks.plus_one)), X)

    seeds = [G, Y] * 6
    fw.expect("input gradients", [pull(seed) for seed in seeds], [2 * (5 * seed + 1) for seed in seeds])


def test_tensor_hook_may_receive_and_return_zeros(fw):
    """A gradient of zeros fires the hook, and a result of zeros replaces the gradient, even of a single element."""
    one = np.array([1.1], "float32")
    triple = fw.function(lambda x: x * 3.0)

    fw.expect("zeros received", fw.backward(fw.chain(triple, fw.tap(hooks.plus_one)), one, seed=[0]).input, [3])
    fw.expect(
        "zeros returned", fw.backward(fw.chain(triple, fw.tap(lambda grad: grad * 0.0)), one, seed=[1]).input, [0]
    )


def test_tensor_hook_sees_infinite_gradients(fw):
    """Infinities and NaN reach a hook as they are, so that it can find and replace them."""
    spy, calls = fw.spy()
    seed = np.array([np.inf, np.nan], "float32")
    net = fw.chain(fw.scale(3), fw.tap(lambda grad: spy(grad) or fw.tensor(Y)))

    fw.expect("input gradient", fw.backward(net, X, seed=seed).input, 3 * Y)
    fw.expect("calls", calls, [(seed,)])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tensor_hook_keeps_dtype_and_precision(fw, dtype):
    """A gradient passes through a hook with its dtype and every bit, however small or large it is."""
    seed = (np.array([1e-20, -2e20]) / 3).astype(dtype)
    spy, calls = fw.spy()
    net = fw.chain(fw.scale(2, dtype=dtype), fw.tap(lambda grad: spy(grad) or grad + grad))

    def typed(array):
        return array if dtype == "float32" else {dtype: array}

    fw.expect("input gradient", fw.backward(net, X.astype(dtype), seed=seed).input, typed(4 * seed), exact=True)
    fw.expect("calls", calls, [(typed(seed),)], exact=True)


def test_tensor_hook_in_a_second_derivative(fw):
    """A doubling hook under x³ is differentiated, and fires again in the second pass: 24x."""
    net = fw.chain(fw.function(lambda x: x * 1.0), fw.tap(hooks.doubled), fw.function(lambda x: x * x * x))

    fw.expect("second derivative", fw.second_derivative(net, X), 24 * X)


@in_python_modes
@not_in_sot
def test_tensor_hook_registered_by_a_forward_hook(fw):
    """A forward hook can hook the gradient of the output that it observes."""

    def hook_the_output(module, args, output):
        fw.on_grad(output, hooks.plus_one)

    net, leaf = fw.model()
    fw.on_forward(leaf, hook_the_output)

    fw.expect("input gradient", fw.backward(net, X).input, 6 * (5 * G + 1))
