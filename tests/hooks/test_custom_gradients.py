"""Hooks beside functions with a hand-written gradient: `autograd.Function`, `PyLayer`, `bprop` and `jt.Function`."""

from hookmatrix_cell import Hook, hooks
from hookmatrix_cell.crossing import Settings, check_change, check_observer
from hookmatrix_cell.crossing.kinds import WEIGHT_KINDS
from hookmatrix_cell.crossing.reference import INPUT_GRADIENT, OUTPUT
from hookmatrix_cell.features import control
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import at_backward_sites, in_quick_modes, needs, only_on

SETTINGS = Settings()


def passing_on(fw):
    return fw.custom_gradient(forward=1, backward=1)


@SETTINGS.add()
def custom_function_before(fw, hooked):
    """A module takes the output of a custom function."""
    return fw.backward(fw.around(fw.chain(passing_on(fw), hooked(fw.scale(3)))), X)


@SETTINGS.add()
def custom_function_after(fw, hooked):
    """A custom function takes the output of a module."""
    return fw.backward(fw.around(fw.chain(hooked(fw.scale(3)), passing_on(fw))), X)


@SETTINGS.add(compiled=True, without={*WEIGHT_KINDS, "saved_tensors"})
def custom_function_as_the_module(fw, hooked):
    """A module is nothing but a custom function."""
    result = fw.backward(fw.around(hooked(fw.custom_gradient(forward=3, backward=3))), X)
    return {OUTPUT: result.output, INPUT_GRADIENT: result.input}


def saving_scale(fw):
    """`fw.scale(3)`, computed by a custom function that saves both its factors."""
    package = fw.adapter.package
    is_torch = package.__name__ == "torch"

    class Product(package.autograd.Function if is_torch else package.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.save_for_backward(x, weight)
            return x * weight

        @staticmethod
        def backward(ctx, grad):
            x, weight = ctx.saved_tensors if is_torch else ctx.saved_tensor()
            return grad * weight, grad * x

    return fw.parent(lambda child, x: Product.apply(x, child.weight), fw.scale(3))


@SETTINGS.add(only_on("torch", "paddle"))
def custom_function_with_a_weight(fw, hooked):
    """A custom function saves a module's input and weight, and gives the gradients of both."""
    return fw.backward(fw.around(hooked(saving_scale(fw))), X)


@SETTINGS.with_changing_hooks()
@in_quick_modes
def test_hook_applies_with_custom_gradients(fw, setting, kind):
    """Each kind of hook changes the right value, once, beside a hand-written gradient."""
    check_change(fw, setting, kind)


@SETTINGS.with_every_hook()
def test_observer_with_custom_gradients(fw, setting, kind):
    """Each kind of hook gets the right arguments beside a hand-written gradient, and neither changes nor warns."""
    check_observer(fw, setting, kind)


@at_backward_sites
def test_backward_hook_works_on_the_hand_written_gradient(fw, site):
    """A module hook meets the gradient that the function gives, not the true one."""
    leaf = fw.custom_gradient(forward=7, backward=3)
    site.register(fw, leaf, site.plus_one)

    fw.expect("input gradient", fw.backward(fw.around(leaf), X).input, site.result(lambda value: value + 1))


def test_tensor_hooks_chain_on_the_output_of_a_custom_function(fw):
    """What each of two hooks returns counts, and reaches the hand-written gradient."""
    net = fw.chain(fw.scale(2), fw.custom_gradient(forward=3, backward=7), fw.tap(hooks.doubled, hooks.doubled))

    fw.expect("input gradient", fw.backward(net, X).input, 2 * 7 * 4 * G)


def two_products(fw):
    package = fw.adapter.package

    class Products(package.autograd.Function if package.__name__ == "torch" else package.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            return x * 3.0, x * 7.0

        @staticmethod
        def backward(ctx, first, second):
            return first * 3.0 + second * 7.0

    return Products.apply


@control
def custom_functions_with_two_outputs(fw):
    """A custom function has two outputs, of which the loss uses the second."""
    fw.expect("input gradient", fw.backward(fw.function(lambda x: two_products(fw)(x)[1]), X).input, 7 * G)


@only_on("torch", "paddle")
@needs(custom_functions_with_two_outputs)
def test_hook_on_one_output_of_a_custom_function(fw):
    """A hook on the second of two outputs changes that output's gradient only."""

    def body(x):
        first, second = two_products(fw)(x)
        fw.on_grad(second, hooks.plus_one)
        return first * 5.0 + second * 2.0

    fw.expect("input gradient", fw.backward(fw.function(body), X).input, 15 * G + 7 * (2 * G + 1))


@only_on("torch")
def test_node_hook_on_a_custom_function(fw):
    """A hook on a custom function's node receives what its `backward` gave and took, and replaces the first."""
    spy, calls = fw.spy()
    function = fw.custom_gradient(forward=3, backward=7)

    def body(x):
        y = function(x)
        fw.on_node(Hook.TENSOR, y, lambda given, taken: spy(given, taken) or (given[0] + 1.0,))
        return y

    fw.expect("input gradient", fw.backward(fw.function(body), X).input, 7 * G + 1)
    fw.expect("calls", calls, [((7 * G,), (G,))])
