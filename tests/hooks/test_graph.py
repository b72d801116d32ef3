"""Hooks on the steps of the backward pass, and on several gradients at once."""

from hookmatrix_cell import Hook, hooks
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import in_python_modes, not_in_sot


@in_python_modes
def test_node_hooks_surround_one_step(fw):
    """After the tensor's hook, a node's pre-hook changes the incoming gradient and its hook the outgoing one."""

    def body(x):
        y = -x
        fw.on_node(Hook.TENSOR, y, lambda outgoing, incoming: (outgoing[0] + incoming[0] * 7.0,))
        fw.on_node(Hook.NODE_PRE, y, hooks.grad_output_doubled)
        fw.on_node(Hook.NODE_PRE, y, hooks.grad_output_minus_three).remove()
        fw.on_grad(y, hooks.plus_one)
        return y

    fw.expect("input gradient", fw.backward(fw.function(body), X).input, (7 - 1) * 2 * (G + 1))


@in_python_modes
def test_hook_on_several_gradients_fires_when_all_are_ready(fw):
    """It fires once, with the gradients in the order of the tensors and None for an unused one, unless removed."""
    spy, calls = fw.spy()
    # Find out here whether the API is there. On Python 3.10, Paddle's SOT fails on our own report that it is not.
    fw.on_all_grads([fw.variable(X)], lambda grads: None).remove()

    def body(x):
        a, unused = x * 3.0, x * 2.0
        b = a * 7.0
        fw.on_all_grads([a, unused, b], lambda grads: spy(*grads))
        fw.on_all_grads([a, b], lambda grads: spy("removed")).remove()
        return b * 5.0

    fw.backward(fw.function(body), X)
    fw.expect("calls", calls, [(35 * G, None, 5 * G)])


def test_hook_on_several_gradients_fires_in_each_pass(fw):
    """Over one graph, it waits for all its gradients anew in each pass."""
    spy, calls = fw.spy()

    def body(x):
        a = x * 3.0
        b = a * 7.0
        fw.on_all_grads([a, b], lambda grads: spy(*grads))
        return b * 5.0

    pull = fw.pullback(fw.function(body), X)
    pull(G)
    pull(Y)
    fw.expect("calls", calls, [(35 * G, 5 * G), (35 * Y, 5 * Y)])


@in_python_modes
@not_in_sot
def test_retained_gradient_is_the_hooked_one(fw):
    """An intermediate value that keeps its gradient keeps what its hook made of it."""
    kept = []

    def body(x):
        y = x * 3.0
        fw.on_grad(y, hooks.plus_one)
        fw.retain_gradient(y)
        kept.append(y)
        return y * 5.0

    fw.backward(fw.function(body), X)
    fw.expect("stored gradient", fw.stored_gradient(kept[0]), 5 * G + 1)
