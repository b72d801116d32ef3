"""On a cell that has a bprop, a graph leaves hooks out of the gradient, or fails to compile with them."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Triple(ms.nn.Cell):
    def construct(self, x):
        return x * 3

    def bprop(self, x, output, grad):
        return (grad * 3,)


def tenfold(cell, grad_output):
    return (grad_output[0] * 10,)


def model(x):
    return cell(x) * 2


cell, x = Triple(), ms.Tensor([1.0])
cell.register_backward_pre_hook(tenfold)
assert ms.grad(model)(x).item() == 60, "wrong even without jit"
compiled = ms.jit(model)
expected, actual = 60, ms.grad(lambda x: compiled(x).sum())(x).item()
assert actual in {6, 60}, "neither the hooked result nor the one without the hook"
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
