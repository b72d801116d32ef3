"""A backward hook that raises leaves its pass's state behind, and later passes stumble over it."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def fail(cell, grad_input, grad_output):
    raise KeyError("from the hook")


def weight_gradient(net):
    try:
        return ms.grad(net, None, [net.weight])(ms.Tensor([[3.0]]))[0].item()
    except KeyError:
        return "the hook's KeyError"


hooked = ms.nn.Dense(1, 1, has_bias=False)
unrelated = ms.nn.Dense(1, 1, has_bias=False)
hooked.register_backward_hook(fail)
assert weight_gradient(unrelated) == 3, "wrong even before the hook has run"
assert weight_gradient(hooked) == "the hook's KeyError", "the hook did not run"
expected, actual = 3, weight_gradient(unrelated)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
