"""Changes in place in compiled code: those that a hook makes, and those that are made to a hooked tensor."""

import pytest

from hookmatrix_cell import Capability, hooks
from hookmatrix_cell.features import control_in_each_mode
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import in_quick_modes, needs, only_on, requires

# Paddle does not differentiate `copy_`, and Jittor has none.
pytestmark = [in_quick_modes, only_on("torch", "mindspore"), requires(Capability.FORWARD_PASS)]


def doubles_in_place(x):
    y = x * 3.0
    y.copy_(y * 2.0)
    return y


def hooked_before(x):
    y = x * 3.0
    y.register_hook(hooks.plus_one)
    y.copy_(y * 2.0)
    return y


def hooked_after(x):
    y = x * 3.0
    y.copy_(y * 2.0)
    y.register_hook(hooks.plus_one)
    return y * 1.0


@control_in_each_mode
def copying_in_place(fw):
    """A model overwrites one of its values with `copy_`."""
    result = fw.backward(fw.function(doubles_in_place), X)
    fw.expect("results", [result.output, result.input], [6 * X, 6 * G])


@needs(copying_in_place)
@pytest.mark.parametrize(
    ("body", "gradient"), [(hooked_before, 3 * (2 * G + 1)), (hooked_after, 6 * (G + 1))], ids=["before", "after"]
)
def test_hooked_tensor_may_be_overwritten(fw, body, gradient):
    """A tensor can be hooked before or after `copy_` overwrites it. The hook stays with the value that it then had."""
    result = fw.backward(fw.function(body if fw.with_hooks else doubles_in_place), X)

    fw.expect("results", [result.output, result.input], [6 * X, gradient])


def double_the_output(module, args, output):
    output.copy_(output * 2.0)


def double_and_return_the_output(module, args, output):
    output.copy_(output * 2.0)
    return output


@needs(copying_in_place)
@pytest.mark.parametrize("hook", [double_the_output, double_and_return_the_output], ids=["none", "output"])
def test_forward_hook_may_overwrite_the_output(fw, hook):
    """A forward hook's change in place holds, whether the hook returns None or the output."""
    net, leaf = fw.model()
    fw.on_forward(leaf, hook)

    fw.expect("output", fw.forward(net, X), 60 * X)
