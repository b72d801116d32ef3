"""A hook on the output of a PyLayer, and so of a reentrant recomputation, runs, but its result is thrown away."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


class Triple(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        return x * 3

    @staticmethod
    def backward(ctx, grad):
        return grad * 3


def gradient(function, hooked):
    x = paddle.to_tensor([1.0], stop_gradient=False)
    output = function(x).clone() if "--workaround" in sys.argv else function(x)
    if hooked:
        output.register_hook(lambda grad: grad * 10)
    (output * 2).backward()
    return x.grad.item()


assert gradient(Triple.apply, hooked=False) == 6, "wrong even without the hook"
assert gradient(lambda x: x * 3, hooked=True) == 60, "wrong even without a PyLayer"
expected, actual = 60, gradient(Triple.apply, hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
