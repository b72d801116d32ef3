"""Operators that put a gradient hook into the graph itself."""

from hookmatrix_cell import hooks
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import compiled_too, in_every_mode, needs_no_hook


@compiled_too
@needs_no_hook
def test_observing_hook_operator_changes_nothing(fw):
    """Outputs and gradients are right with a HookBackward that only observes an intermediate value."""
    result = fw.backward(fw.around(fw.operator("HookBackward", hooks.observe)), X)

    fw.expect("output", result.output, 10 * X)
    fw.expect("input gradient", result.input, 10 * G)


@compiled_too
def test_hook_operator_fires(fw):
    """HookBackward's function fires, as its change to the gradient shows."""
    net = fw.around(fw.operator("HookBackward", hooks.grad_output_plus_one))

    fw.expect("input gradient", fw.backward(net, X).input, 2 * (5 * G + 1))


def test_hook_operator_receives_a_tuple(fw):
    """HookBackward's function receives a tuple of gradients, once in each pass."""
    spy, calls = fw.spy()
    net = fw.around(fw.operator("HookBackward", spy))

    fw.backward(net, X)
    fw.backward(net, X)
    fw.expect("calls", calls, [((5 * G,),)] * 2)


@in_every_mode
def test_gradient_operator_replaces_the_gradient(fw):
    """InsertGradientOf's function receives the bare gradient and replaces it, leaving the value."""
    result = fw.backward(fw.around(fw.operator("InsertGradientOf", hooks.plus_one)), X)

    fw.expect("output", result.output, 10 * X)
    fw.expect("input gradient", result.input, 2 * (5 * G + 1))
