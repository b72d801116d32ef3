"""Hooks on values that share memory or are used twice: views, in-place changes and tied weights."""

import pytest

from hookmatrix_cell import Capability, hooks
from hookmatrix_cell.crossing import Settings, check_change, check_observer
from hookmatrix_cell.features import control, control_in_each_mode
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import at_module_sites, in_python_modes, in_quick_modes, needs, requires

SETTINGS = Settings()


def as_view(x):
    return x.reshape((2, 1)).reshape((2,))


def rewritten_in_place(x):
    """The same values, after an in-place change to `x`."""
    x[:] = x * 0.5
    return x * 2.0


def made_in_place(x):
    y = x * 0.5
    y[:] = y * 2.0
    return y


def used_twice(x):
    return x * 3.0 + x * -2.0


def output_and_spare(child, x):
    y = child(x)
    return y * 1.0, y


def first_output(child, x):
    return child(x)[0]


@SETTINGS.add()
def input_is_a_view(fw, hooked):
    """A module takes a view."""
    return fw.backward(fw.around(fw.chain(fw.function(as_view), hooked(fw.scale(3)))), X)


@SETTINGS.add(compiled=True)
def output_is_a_view(fw, hooked):
    """A module returns a view."""
    return fw.backward(fw.around(hooked(fw.chain(fw.scale(3), fw.function(as_view)))), X)


@SETTINGS.add()
def input_was_changed_in_place(fw, hooked):
    """A module takes a value that was changed in place."""
    return fw.backward(fw.around(fw.chain(fw.function(made_in_place), hooked(fw.scale(3)))), X)


@SETTINGS.add(compiled=True)
def output_is_changed_in_place(fw, hooked):
    """A module's output is changed in place afterwards."""
    return fw.backward(fw.around(fw.chain(hooked(fw.scale(3)), fw.function(rewritten_in_place))), X)


@SETTINGS.add()
def view_is_changed_in_place(fw, hooked):
    """A module returns a view, which is changed in place afterwards."""
    leaf = hooked(fw.chain(fw.scale(3), fw.function(as_view)))
    return fw.backward(fw.around(fw.chain(leaf, fw.function(rewritten_in_place))), X)


@SETTINGS.add()
def output_is_used_twice(fw, hooked):
    """A module's output goes into two branches."""
    return fw.backward(fw.around(fw.chain(hooked(fw.scale(3)), fw.function(used_twice))), X)


@SETTINGS.add(compiled=True)
def output_is_used_and_returned(fw, hooked):
    """A module's parent both uses its output and returns it."""
    return fw.backward(fw.around(fw.parent(first_output, fw.parent(output_and_spare, hooked(fw.scale(3))))), X)


@SETTINGS.with_changing_hooks()
@in_quick_modes
def test_hook_applies_with_aliases(fw, setting, kind):
    """Each kind of hook changes the right value, once, where values share memory."""
    check_change(fw, setting, kind)


@SETTINGS.with_every_hook()
def test_observer_with_aliases(fw, setting, kind):
    """Each kind of hook gets the right arguments where values share memory, and neither changes nor warns."""
    check_observer(fw, setting, kind)


def sum_and_term(child, x):
    term = child(x)
    return term + x, term


@control_in_each_mode
def returned_intermediates(fw):
    """A model returns both a value and a sum that it computed from that value."""
    fw.expect("outputs", fw.forward(fw.parent(sum_and_term, fw.scale(3)), fw.variable(X)), [4 * X, 3 * X])


@control_in_each_mode
def returned_products(fw):
    """A model returns both a product and a sum that it computed from that product."""
    fw.expect("outputs", fw.forward(fw.parent(sum_and_term, fw.function(tripled)), fw.variable(X)), [4 * X, 3 * X])


def tripled(x):
    return x * 3.0


@in_quick_modes
@requires(Capability.FORWARD_PASS)
@pytest.mark.parametrize(
    "has_weight",
    [
        pytest.param(True, id="with_a_weight", marks=needs(returned_intermediates)),
        pytest.param(False, id="without", marks=needs(returned_products)),
    ],
)
def test_replaced_output_is_both_used_and_returned(fw, has_weight):
    """What a forward hook returns reaches both the next operation and the caller."""
    leaf = fw.scale(3) if has_weight else fw.function(tripled)
    fw.on_forward(leaf, hooks.output_doubled)

    fw.expect("outputs", fw.forward(fw.parent(sum_and_term, leaf), fw.variable(X)), [7 * X, 6 * X])


def doubled_and_features(x):
    features = x * 3.0
    return features * 2.0, features


def hook_second_output(module, args, output):
    output[1].register_hook(hooks.doubled_unless_none)


def hooked_view_of_input(x):
    view = x.reshape((2, 1))
    view.register_hook(hooks.doubled)
    return (view,)


def hooked_view_and_its_base(x):
    base = x * 3.0
    view = base.reshape((2, 1))
    view.register_hook(hooks.doubled)
    return view, base


def hooked_value_and_its_use(x):
    features = x * 3.0
    features.register_hook(hooks.doubled)
    return features * 2.0, features


def hooked_input_returned(x):
    x.register_hook(hooks.doubled)
    return x * 3.0, x


def gradient_through_first_output(fw, net):
    """The outputs leave the compiled model before the loss takes the first of them."""
    with fw.program(net, fw.variable(X)) as call:
        return fw.adapter.backward(lambda x: call(x)[0].reshape((2,)), [fw.variable(X)], fw.tensor(G), [], True).input


@control_in_each_mode
def several_outputs(fw):
    """A model returns two values, and the loss uses only the first."""
    fw.expect("input gradient", gradient_through_first_output(fw, fw.function(doubled_and_features)), 6 * G)


@in_python_modes
@needs(several_outputs)
def test_hook_on_a_returned_value_sees_its_use_inside(fw):
    """A forward hook hooks an output that the module has also used itself, and the gradient of that use meets it."""
    net = fw.function(doubled_and_features)
    fw.on_forward(net, hook_second_output)

    fw.expect("input gradient", gradient_through_first_output(fw, net), 12 * G)


@in_python_modes
@needs(several_outputs)
@pytest.mark.parametrize(
    ("body", "slope"),
    [
        pytest.param(hooked_view_of_input, 2, id="view_of_the_input"),
        pytest.param(hooked_view_and_its_base, 6, id="view_and_its_base"),
        pytest.param(hooked_value_and_its_use, 12, id="value_and_its_use"),
        pytest.param(hooked_input_returned, 6, id="the_input", marks=requires(Capability.LEAF_HOOKS)),
    ],
)
def test_hook_on_a_value_that_the_model_returns(fw, body, slope):
    """A hook that the model puts on a value applies although that value is also among its outputs."""
    fw.expect("input gradient", gradient_through_first_output(fw, fw.function(body)), slope * G)


def tied_pair(fw):
    first, second = fw.scale(3), fw.scale(7)
    second.weight = first.weight
    return fw.chain(first, second), first


@control_in_each_mode
def tied_weights(fw):
    """Two modules share one weight, which gets the sum of their gradients."""
    net, _ = tied_pair(fw)
    fw.expect("weight gradients", fw.backward(net, X).weights, [6 * G * X])


@in_quick_modes
@needs(tied_weights)
def test_hook_on_a_tied_weight_receives_the_sum(fw):
    """A weight that two modules share fires its hook once, on the sum of both gradients."""
    net, first = tied_pair(fw)
    fw.on_grad(first.weight, hooks.plus_one)

    fw.expect("weight gradients", fw.backward(net, X).weights, [6 * G * X + 1])


@at_module_sites
@needs(tied_weights)
def test_tying_weights_does_not_share_module_hooks(fw, site):
    """A hook on one of two modules that share a weight fires for that module only."""
    net, first = tied_pair(fw)
    spy, calls = fw.spy()
    site.register(fw, first, spy)

    fw.expect("input gradient", fw.backward(net, X).input, 9 * G)
    fw.expect("calls", len(calls), 1)


def unchanged(x):
    return x


def beside_the_child(child, x):
    y = x * 2.0
    return child(y) * 5.0 + y * 7.0


@control
def modules_that_return_their_input(fw):
    """A module returns its input, which is also used beside it."""
    fw.expect("input gradient", fw.backward(fw.parent(beside_the_child, fw.function(unchanged)), X).input, 24 * G)


@at_module_sites
@needs(modules_that_return_their_input)
def test_hook_on_a_module_that_returns_its_input(fw, site):
    """Though input and output are one tensor, a module hook changes only what passes through the module."""
    identity = fw.function(unchanged)
    site.register(fw, identity, site.doubled)

    fw.expect("input gradient", fw.backward(fw.parent(beside_the_child, identity), X).input, 2 * (10 + 7) * G)


def same_tensor_twice(child, x):
    y = x * 2.0
    return child(y, y)


def test_backward_hook_with_one_tensor_given_twice(fw):
    """A tensor that fills two parameters has a gradient for each of them, not the sum twice."""
    leaf = fw.binary(lambda a, b: a * 3.0 + b * 7.0)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, spy)

    fw.expect("input gradient", fw.backward(fw.parent(same_tensor_twice, leaf), X).input, 20 * G)
    fw.expect("calls", calls, [("leaf", (3 * G, 7 * G), (G,))])


def test_backward_hook_with_one_tensor_returned_twice(fw):
    """A tensor that fills two places of the output has a gradient for each of them."""

    def use_both(child, x):
        first, second = child(x)
        return first * 5.0 + second * 2.0

    leaf = fw.function(lambda x: (x * 3.0,) * 2)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, spy)

    fw.expect("input gradient", fw.backward(fw.parent(use_both, leaf), X).input, 21 * G)
    fw.expect("calls", calls, [("leaf", (21 * G,), (5 * G, 2 * G))])


def test_tensor_hooks_before_and_after_an_in_place_change(fw):
    """Each of two hooks on one tensor stays with the value that the tensor had when it was registered."""

    def body(x):
        y = x * 3.0
        fw.on_grad(y, hooks.plus_one)
        y[:] = y * 7.0
        fw.on_grad(y, hooks.doubled)
        return y * 5.0

    fw.expect("input gradient", fw.backward(fw.function(body), X).input, 3 * (7 * 2 * 5 * G + 1))
