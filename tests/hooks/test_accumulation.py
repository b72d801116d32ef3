"""Hooks around the gradient that is stored on a parameter."""

from hookmatrix_cell import Hook, hooks
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import compiled_too, in_python_modes


@in_python_modes
def test_parameter_hook_sees_each_pass_not_the_running_sum(fw):
    """While gradients accumulate, a hook changes each pass's own gradient before it is added."""
    leaf = fw.scale(3)
    spy, calls = fw.spy()
    fw.on_grad(leaf.weight, lambda grad: spy(grad) or grad * 2.0)

    fw.accumulate(leaf, X)
    fw.accumulate(leaf, Y)
    fw.expect("stored gradient", fw.stored_gradient(leaf.weight), 2 * G * (X + Y))
    fw.expect("calls", calls, [(G * X,), (G * Y,)])


@compiled_too
def test_post_accumulate_hook_sees_the_running_sum(fw):
    """It runs once in each pass, after the gradient has been added to the stored one."""
    net, leaf = fw.model()
    spy, calls = fw.spy()
    fw.register(Hook.POST_ACCUMULATE, leaf.weight, lambda *args: spy(fw.stored_gradient(leaf.weight)))

    fw.accumulate(net, X)
    fw.accumulate(net, Y)
    fw.expect("calls", calls, [(10 * G * X,), (10 * G * (X + Y),)])


@in_python_modes
def test_post_accumulate_hook_receives_the_parameter(fw):
    """Its one argument is the parameter itself, not the gradient."""
    leaf = fw.scale(3)
    spy, calls = fw.spy(weight=leaf.weight)
    fw.register(Hook.POST_ACCUMULATE, leaf.weight, spy)

    fw.accumulate(leaf, X)
    fw.expect("calls", calls, [("weight",)])


@in_python_modes
def test_post_accumulate_hooks_run_in_order_after_tensor_hooks(fw):
    """They see what the tensor hook made of the gradient, once for a weight that is used twice."""
    leaf = fw.scale(3)
    spy, calls = fw.spy()
    for name in "abc":
        fw.register(Hook.POST_ACCUMULATE, leaf.weight, lambda *_, name=name: spy(name, fw.stored_gradient(leaf.weight)))
    fw.on_grad(leaf.weight, hooks.plus_one)

    fw.accumulate(fw.parent(lambda child, x: child(child(x)), leaf), X)
    fw.expect("calls", calls, [(name, 6 * G * X + 1) for name in "abc"])


@in_python_modes
def test_post_accumulate_hook_can_be_removed(fw):
    """Removing one, even twice, leaves the other."""
    leaf = fw.scale(3)
    order = []
    handle = fw.register(Hook.POST_ACCUMULATE, leaf.weight, lambda *args: order.append("removed"))
    fw.register(Hook.POST_ACCUMULATE, leaf.weight, lambda *args: order.append("kept"))

    fw.accumulate(leaf, X)
    handle.remove()
    handle.remove()
    fw.accumulate(leaf, X)
    fw.expect("order", order, ["removed", "kept", "kept"])


def test_exception_in_a_post_accumulate_hook_reaches_the_caller(fw):
    """The backward pass fails with the hook's message."""
    leaf = fw.scale(3)
    fw.register(Hook.POST_ACCUMULATE, leaf.weight, hooks.fail)

    fw.expect_error("error", lambda: fw.accumulate(leaf, X), saying="planted in a hook")
