"""Frozen modules. Jittor freezes through its hook machinery."""

from hookmatrix_cell import hooks
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import compiled_too, in_python_modes, needs_no_hook


@compiled_too
@needs_no_hook
def test_frozen_module_passes_gradients_on(fw):
    """A frozen module's weight gets no gradient; its input and the other weights still do."""
    net, leaf = fw.model()
    fw.freeze(leaf)

    result = fw.backward(net, X)
    fw.expect("output", result.output, 30 * X)
    fw.expect("input gradient", result.input, 30 * G)
    fw.expect("weight gradients", result.weights, [15 * G * X, None, 6 * G * X])


def test_unfrozen_module_learns_again(fw):
    """A forward hook applies while a module is frozen, and unfreezing brings every gradient back."""
    net, leaf = fw.model()
    fw.on_forward(leaf, hooks.output_doubled)

    fw.freeze(leaf)
    fw.expect("frozen output", fw.backward(net, X).output, 60 * X)
    fw.freeze(leaf, False)
    result = fw.backward(net, X)
    fw.expect("input gradient", result.input, 60 * G)
    fw.expect("weight gradients", result.weights, [30 * G * X, 20 * G * X, 12 * G * X])


@compiled_too
def test_forward_hook_applies_with_a_frozen_weight(fw):
    """Freezing one parameter takes away its gradient, and neither the hook nor the other gradients."""
    net, leaf = fw.model()
    fw.on_forward(leaf, hooks.output_doubled)
    fw.freeze_parameter(leaf.weight)

    fw.expect("weight gradients", fw.backward(net, X).weights, [30 * G * X, None, 12 * G * X])


@in_python_modes
def test_backward_hook_fires_with_a_frozen_weight(fw):
    """Gradients still pass through a module that does not learn, and so through its backward hook."""
    net, leaf = fw.model()
    fw.on_backward(leaf, hooks.grad_input_plus_one)
    fw.freeze_parameter(leaf.weight)

    fw.expect("input gradient", fw.backward(net, X).input, 2 * (15 * G + 1))


@in_python_modes
def test_parameter_hook_survives_freezing(fw):
    """A hook on a weight is silent while the weight is frozen, and applies again afterwards."""
    net, leaf = fw.model()
    spy, calls = fw.spy()
    fw.on_grad(leaf.weight, lambda grad: spy(grad) or grad + 1.0)

    fw.freeze_parameter(leaf.weight)
    fw.backward(net, X)
    fw.freeze_parameter(leaf.weight, False)
    fw.expect("weight gradient", fw.backward(net, X).weights[1], 10 * G * X + 1)
    fw.expect("calls", calls, [(10 * G * X,)])
