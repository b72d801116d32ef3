"""In a compiled graph, a backward hook must return a gradient for each keyword argument too."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class First(ms.nn.Cell):
    def construct(self, x, z):
        return x * 3


def first_gradient(cell, grad_input, grad_output):
    return (grad_input[0],)


def gradient(hooked, compiled):
    net = First()
    if hooked:
        net.register_backward_hook(first_gradient)

    def loss_of(x, z):
        return net(x, z=z).sum()

    try:
        return ms.grad(ms.jit(loss_of) if compiled else loss_of)(ms.Tensor([1.0]), ms.Tensor([1.0])).item()
    except TypeError:
        return "a TypeError"


assert gradient(hooked=True, compiled=False) == 3, "wrong even without jit"
assert gradient(hooked=False, compiled=True) == 3, "wrong even without the hook"
expected, actual = 3, gradient(hooked=True, compiled=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
