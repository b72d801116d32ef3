"""What forward hooks and pre-hooks receive, and what becomes of their results."""

import numpy as np
import pytest

from hookmatrix_cell import Hook, hooks
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import compiled_too, in_every_mode, in_python_modes, in_slow_modes_too, not_in_sot


def mean(x):
    return x.mean()


def weighted_sum(a, b):
    return a * 3.0 + b * 7.0


@in_slow_modes_too
def test_child_and_root_hooks_all_apply(fw):
    """Two linear layers and a mean give the right result with a hook after one, before the other and around both."""
    w1, b1 = np.array([[0.3, -1.2], [0.8, 0.4]], "float32"), np.array([0.1, -0.2], "float32")
    w2, b2 = np.array([[1.4, 0.6], [-0.7, 0.9]], "float32"), np.array([0.5, 0.3], "float32")
    batch = np.stack([X, Y])
    first, second = fw.linear(w1, b1), fw.linear(w2, b2)
    net = fw.chain(first, second, fw.function(mean))
    fw.on_forward_pre(net, hooks.input_plus_one)
    fw.on_forward(first, hooks.output_minus_three)
    fw.on_forward_pre(second, hooks.input_doubled)
    fw.on_forward(net, hooks.output_plus_one)

    hidden = ((batch + 1) @ w1 + b1 - 3) * 2
    fw.expect("output", fw.forward(net, batch).reshape((1,)), [(hidden @ w2 + b2).mean() + 1])


@in_slow_modes_too
def test_forward_hook_replaces_the_output(fw):
    """What a forward hook returns becomes the module's output, on every call."""
    net, leaf = fw.model()
    fw.on_forward(leaf, hooks.output_plus_one)

    fw.expect("outputs", [fw.forward(net, x) for x in (X, Y, X)], [5 * (6 * x + 1) for x in (X, Y, X)])


@in_slow_modes_too
def test_pre_hook_replaces_the_input(fw):
    """What a pre-hook returns becomes the module's input, on every call."""
    net, leaf = fw.model()
    fw.on_forward_pre(leaf, hooks.input_plus_one)

    fw.expect("outputs", [fw.forward(net, x) for x in (X, Y, X)], [15 * (2 * x + 1) for x in (X, Y, X)])


@in_every_mode
def test_root_hooks_apply(fw):
    """Hooks on the outermost module apply, also after it is compiled or saved."""
    net, _ = fw.model()
    fw.on_forward_pre(net, hooks.input_plus_one)
    fw.on_forward(net, hooks.output_minus_three)

    fw.expect("output", fw.forward(net, X), 30 * (X + 1) - 3)


@in_every_mode
def test_hooks_apply_at_every_depth(fw):
    """Hooks apply on a nested module and on a built-in layer inside it."""
    relu = fw.relu()
    inner = fw.chain(fw.scale(3), relu)
    fw.on_forward_pre(relu, hooks.input_plus_one)
    fw.on_forward(relu, hooks.output_minus_three)
    fw.on_forward(inner, hooks.output_doubled)

    fw.expect("output", fw.forward(fw.around(inner), X), 5 * 2 * (np.maximum(6 * X + 1, 0) - 3))


@in_every_mode
def test_hooks_apply_inside_a_sequential_container(fw):
    """Hooks apply on the framework's own sequential container and on its members."""
    leaf = fw.scale(3)
    container = fw.sequential(leaf, fw.scale(7))
    fw.on_forward_pre(leaf, hooks.input_plus_one)
    fw.on_forward(leaf, hooks.output_doubled)
    fw.on_forward(container, hooks.output_minus_three)

    fw.expect("output", fw.forward(fw.around(container), X), 5 * (42 * (2 * X + 1) - 3))


@compiled_too
def test_hooks_apply_on_a_module_that_takes_any_arguments(fw):
    """A signature of `*args, **kwargs` does not change what hooks receive."""

    def call_with_two(child, x):
        return child(x, x * 5.0)

    leaf = fw.variadic(weighted_sum)
    fw.on_forward(leaf, hooks.output_plus_input)

    fw.expect("output", fw.forward(fw.parent(call_with_two, leaf), X), (3 + 35 + 1) * X)


@in_every_mode
def test_forward_hook_sees_the_input_that_the_pre_hook_gave(fw):
    """A forward hook receives the input that the module really had, not the caller's."""
    net, leaf = fw.model()
    fw.on_forward_pre(leaf, hooks.input_plus_one)
    fw.on_forward(leaf, hooks.output_plus_input)

    fw.expect("output", fw.forward(net, X), 5 * 4 * (2 * X + 1))


@compiled_too
def test_forward_hook_can_read_its_modules_weight(fw):
    """The module that a hook receives is the hooked one, with its parameters."""

    def add_weight(module, args, output):
        return output + module.weight

    net, leaf = fw.model()
    fw.on_forward(leaf, add_weight)

    fw.expect("output", fw.forward(net, X), 5 * (6 * X + 3))


@in_python_modes
def test_pre_hook_receives_module_and_inputs(fw):
    """A pre-hook receives the module and a tuple of its inputs; returning nothing changes nothing."""
    net, leaf = fw.model()
    spy, calls = fw.spy(leaf=leaf)
    fw.on_forward_pre(leaf, spy)

    fw.expect("output", fw.forward(net, X), 30 * X)
    fw.expect("calls", calls, [("leaf", (2 * X,))])


@in_python_modes
def test_forward_hook_receives_module_inputs_and_output(fw):
    """A forward hook receives the module, a tuple of its inputs and its output; returning nothing changes nothing."""
    net, leaf = fw.model()
    spy, calls = fw.spy(leaf=leaf)
    fw.on_forward(leaf, spy)

    fw.expect("outputs", [fw.forward(net, X), fw.forward(net, Y)], [30 * X, 30 * Y])
    fw.expect("calls", calls, [("leaf", (2 * X,), 6 * X), ("leaf", (2 * Y,), 6 * Y)])


def test_forward_hooks_receive_the_very_tensors(fw):
    """Hooks receive the caller's own input and the module's own output, not copies, and hand on their own result."""
    leaf, x, replacement = fw.scale(3), fw.tensor(X), fw.tensor(Y)
    seen = []
    fw.on_forward_pre(leaf, lambda module, args: seen.append(args[0] is x))
    fw.on_forward(leaf, lambda module, args, output: seen.append(args[0] is x))
    identity = fw.function(lambda x: x)
    fw.on_forward(identity, lambda module, args, output: replacement if output is x else None)

    fw.forward(leaf, x)
    fw.expect("inputs", seen, [True, True])
    fw.expect("output", fw.forward(identity, x) is replacement, True)


def test_forward_hooks_receive_several_inputs_in_order(fw):
    """Every positional input arrives in order, those that are not tensors included."""
    leaf = fw.variadic(lambda a, nothing, factor, pair: a * factor + pair[1])
    spy, calls = fw.spy(leaf=leaf)
    fw.on_forward_pre(leaf, spy)
    fw.on_forward(leaf, spy)

    fw.forward(leaf, X, None, 3.0, [fw.tensor(G), fw.tensor(Y)])
    inputs = (X, None, 3, {"list": [G, Y]})
    fw.expect("calls", calls, [("leaf", inputs), ("leaf", inputs, 3 * X + Y)])


def test_forward_hooks_fire_without_inputs_or_output(fw):
    """A module that takes nothing and returns None is hooked like any other."""
    leaf = fw.variadic(lambda: None)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_forward_pre(leaf, spy)
    fw.on_forward(leaf, spy)

    fw.expect("output", fw.forward(leaf), None)
    fw.expect("calls", calls, [("leaf", ()), ("leaf", (), None)])


@compiled_too
def test_pre_hook_replaces_each_of_several_inputs(fw):
    """Each element of a pre-hook's result goes to its own parameter."""

    def change_both(module, args):
        return args[0] + 1.0, args[1] * 2.0

    def call_with_two(child, x):
        return child(x, x * 5.0)

    leaf = fw.binary(weighted_sum)
    fw.on_forward_pre(leaf, change_both)

    fw.expect("output", fw.forward(fw.parent(call_with_two, leaf), X), 3 * (X + 1) + 7 * 10 * X)


def test_pre_hook_may_change_the_number_of_inputs(fw):
    """A pre-hook can add an input, or take all of them away."""
    longer, shorter = fw.variadic(weighted_sum), fw.variadic(lambda *args: len(args))
    fw.on_forward_pre(longer, lambda module, args: (*args, fw.tensor(Y)))
    fw.on_forward_pre(shorter, lambda module, args: ())

    fw.expect("one more", fw.forward(longer, X), 3 * X + 7 * Y)
    fw.expect("none", fw.forward(shorter, X), 0)


def test_pre_hook_may_return_zeros(fw):
    """Zeros replace the input like any other value, even a single one."""
    leaf = fw.function(lambda x: x + 1.0)
    fw.on_forward_pre(leaf, lambda module, args: (args[0] * 0.0,))

    fw.expect("outputs", [fw.forward(leaf, X), fw.forward(leaf, X[:1])], [[1, 1], [1]])


def test_pre_hook_may_return_a_plain_tuple(fw):
    """A tuple of the new inputs is all that a pre-hook has to return."""
    net, leaf = fw.model()
    fw.register(Hook.FORWARD_PRE, leaf, hooks.input_plus_one)

    fw.expect("output", fw.forward(net, X), 15 * (2 * X + 1))


@in_python_modes
@not_in_sot
def test_pre_hook_may_return_a_pair_of_tensors(fw):
    """A tuple of two tensors is two inputs, not arguments and keywords."""
    leaf = fw.variadic(weighted_sum)
    fw.register(Hook.FORWARD_PRE, leaf, lambda module, args: (args[1], args[0]))

    fw.expect("output", fw.forward(leaf, X, Y), 3 * Y + 7 * X)


@compiled_too
def test_pre_hook_may_return_a_bare_tensor(fw):
    """A single tensor stands for a tuple of one."""

    def bare(module, args):
        return args[0] + 1.0

    net, leaf = fw.model()
    fw.register(Hook.FORWARD_PRE, leaf, bare)

    fw.expect("output", fw.forward(net, X), 15 * (2 * X + 1))


def test_pre_hook_may_return_a_bare_zero_or_list(fw):
    """Whatever is not a tuple is one input, even a zero or a list."""
    zero, listed = fw.variadic(lambda *args: args), fw.variadic(lambda *args: args)
    fw.register(Hook.FORWARD_PRE, zero, lambda module, args: 0)
    fw.register(Hook.FORWARD_PRE, listed, lambda module, args: [args[0], args[0]])

    fw.expect("zero", fw.forward(zero, X), (0,))
    fw.expect("list", fw.forward(listed, X), ([X, X],))


@compiled_too
def test_forward_hook_replaces_a_tuple_output(fw):
    """A hook receives all of a module's outputs as one tuple, in order, and can replace them."""

    def two_outputs(x):
        return x * 3.0, x * 7.0

    def change_both(module, args, output):
        return output[0] + 1.0, output[1] * 2.0

    def combine(child, x):
        first, second = child(x)
        return first * 5.0 + second

    leaf = fw.function(two_outputs)
    fw.on_forward(leaf, change_both)

    fw.expect("output", fw.forward(fw.parent(combine, leaf), X), 5 * (3 * X + 1) + 14 * X)


@compiled_too
def test_forward_hook_replaces_a_dict_output(fw):
    """A hook receives a dict output as it is, and can replace it."""

    def named_outputs(x):
        return {"a": x * 3.0, "b": x * 7.0}

    def change_one(module, args, output):
        return {"a": output["a"] + 1.0, "b": output["b"]}

    def combine(child, x):
        outputs = child(x)
        return outputs["a"] * 5.0 + outputs["b"]

    leaf = fw.function(named_outputs)
    fw.on_forward(leaf, change_one)

    fw.expect("output", fw.forward(fw.parent(combine, leaf), X), 5 * (3 * X + 1) + 7 * X)


def test_forward_hook_keeps_the_outputs_container(fw):
    """A tuple of one, a longer tuple and a list reach the hook and the caller as what they are."""
    leaf = fw.variadic(lambda container, *items: container(items))
    spy, calls = fw.spy()
    fw.on_forward(leaf, lambda module, args, output: spy(output))

    spy(fw.forward(leaf, tuple, X), fw.forward(leaf, tuple, X, Y), fw.forward(leaf, list, X))
    one, two, listed = (X,), (X, Y), {"list": [X]}
    fw.expect("calls", calls, [[one], [two], [listed], [one, two, listed]])


def test_forward_hook_may_change_the_outputs_form(fw):
    """A replacement need not have the shape, dtype or structure of the output."""
    leaf = fw.scale(3)
    counts = np.array([1, 2, 3], "int32")
    replacements = [fw.tensor([1, 2, 3]), fw.tensor(counts), (fw.tensor(Y),), {"y": fw.tensor(Y)}]
    fw.on_forward(leaf, lambda module, args, output: replacements.pop(0))

    fw.expect("outputs", [fw.forward(leaf, X) for _ in range(4)], [[1, 2, 3], {"int32": counts}, (Y,), {"y": Y}])


def test_forward_hook_may_return_something_false(fw):
    """Only None leaves the output alone: zeros, False and an empty tuple replace it."""
    leaf = fw.scale(3)
    replacements = [fw.tensor([0, 0]), fw.tensor([0]), 0, False, ()]
    fw.on_forward(leaf, lambda module, args, output: replacements.pop(0))

    fw.expect("outputs", [fw.forward(leaf, X) for _ in range(5)], [[0, 0], [0], 0, False, ()])


@in_python_modes
def test_forward_hooks_may_change_tensors_in_place(fw):
    """A change made in place to the input or the output takes effect, though the hook returns nothing."""

    def set_first(module, args):
        args[0][0] = 7.0

    def set_second(module, args, output):
        output[1] = 4.0

    leaf = fw.function(lambda x: x * 3.0)
    fw.on_forward_pre(leaf, set_first)
    fw.on_forward(leaf, set_second)

    fw.expect("output", fw.forward(leaf, X), [21, 4])


@in_every_mode
def test_gradient_flows_through_replacements(fw):
    """What a pre-hook and a forward hook compute is differentiated like the rest of the model."""
    net, leaf = fw.model()
    fw.on_forward_pre(leaf, hooks.input_doubled)
    fw.on_forward(leaf, hooks.output_plus_input)

    fw.expect("input gradient", fw.backward(net, X).input, 2 * 2 * (3 + 1) * 5 * G)


@compiled_too
def test_weights_learn_through_replacements(fw):
    """Weights before, at and after a hooked module get the gradients of the changed computation."""
    net, leaf = fw.model()
    fw.on_forward_pre(leaf, hooks.input_plus_one)
    fw.on_forward(leaf, hooks.output_doubled)

    fw.expect("weight gradients", fw.backward(net, X).weights, [30 * G * X, 10 * G * (2 * X + 1), 6 * G * (2 * X + 1)])


@pytest.mark.parametrize("dtype", ["float16", "float64", "int32"])
def test_forward_hooks_keep_dtype_and_precision(fw, dtype):
    """Values pass through both hooks with their dtype and every bit."""
    x = (np.array([1, -2]) / 3 * 1000).astype(dtype)
    leaf = fw.function(lambda x: x)
    spy, calls = fw.spy()
    fw.on_forward_pre(leaf, lambda module, args: spy(*args) or args)
    fw.on_forward(leaf, lambda module, args, output: spy(*args, output) or output)

    fw.expect("output", fw.forward(leaf, x), {dtype: x}, exact=True)
    fw.expect("calls", calls, [[{dtype: x}], [{dtype: x}, {dtype: x}]], exact=True)


def test_forward_hooks_pass_extreme_values_on(fw):
    """Infinities, NaN and the very small and large reach both hooks, and come out of them, as they are."""
    inputs = [np.array(values, "float32") for values in ([np.inf, np.nan], [1e-30, -2e30])]
    leaf = fw.function(lambda x: x)
    spy, calls = fw.spy()
    fw.on_forward_pre(leaf, lambda module, args: spy(*args) or (-args[0],))
    fw.on_forward(leaf, lambda module, args, output: spy(output) or output + output)

    fw.expect("outputs", [fw.forward(leaf, x) for x in inputs], [-2 * x for x in inputs], exact=True)
    fw.expect("calls", calls, [[value] for x in inputs for value in (x, -x)], exact=True)
