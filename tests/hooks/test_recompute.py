"""Hooks inside a part of the model that is computed again during the backward pass."""

import pytest

from hookmatrix_cell import hooks
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import compiled_too, in_python_modes

in_both_styles = pytest.mark.parametrize("reentrant", [True, False], ids=["reentrant", "non_reentrant"])


@compiled_too
def test_forward_hooks_apply_under_recomputation(fw):
    """The second computation makes the same replacements as the first, so the gradients match the output."""
    leaf = fw.scale(3)
    fw.on_forward_pre(leaf, hooks.input_plus_one)
    fw.on_forward(leaf, hooks.output_doubled)

    result = fw.backward(fw.around(fw.recomputed(fw.chain(leaf, fw.scale(7)), reentrant=True)), X)
    fw.expect("output", result.output, 210 * (2 * X + 1))
    fw.expect("weight gradients", result.weights[:3], [210 * G * X, 70 * G * (2 * X + 1), 30 * G * (2 * X + 1)])


@in_both_styles
def test_forward_hooks_run_again_under_recomputation(fw, reentrant):
    """A module inside the recomputed part runs its forward hooks in both computations."""
    leaf = fw.scale(3)
    order = []
    fw.on_forward_pre(leaf, lambda *args: order.append("pre"))
    fw.on_forward(leaf, lambda *args: order.append("post"))

    net = fw.around(fw.recomputed(fw.chain(leaf, fw.scale(7)), reentrant=reentrant))
    fw.expect("input gradient", fw.backward(net, X).input, 210 * G)
    fw.expect("order", order, ["pre", "post"] * 2)


@in_python_modes
@in_both_styles
def test_backward_hook_fires_once_under_recomputation(fw, reentrant):
    """Computing a module twice does not run its backward hook twice."""
    leaf = fw.scale(3)
    spy, calls = fw.spy(leaf=leaf)
    fw.on_backward(leaf, lambda *args: spy(*args) or hooks.grad_input_plus_one(*args))

    net = fw.around(fw.recomputed(fw.chain(leaf, fw.scale(7)), reentrant=reentrant))
    fw.expect("input gradient", fw.backward(net, X).input, 2 * (105 * G + 1))
    fw.expect("calls", calls, [("leaf", (105 * G,), (35 * G,))])


@in_python_modes
@in_both_styles
def test_parameter_hook_fires_once_under_recomputation(fw, reentrant):
    """Computing a module twice does not run the hook on its weight twice."""
    leaf = fw.scale(3)
    fw.on_grad(leaf.weight, hooks.plus_one)

    net = fw.around(fw.recomputed(leaf, reentrant=reentrant))
    fw.expect("weight gradients", fw.backward(net, X).weights, [15 * G * X, 10 * G * X + 1, 6 * G * X])
