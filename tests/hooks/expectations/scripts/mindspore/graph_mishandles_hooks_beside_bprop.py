"""On a cell that has a bprop, jit drops a backward pre-hook, and fails on a pre-hook or a backward hook."""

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


def gradient(hooked, prepare):
    cell = Triple()
    if hooked:
        cell.register_backward_pre_hook(tenfold)
    return ms.grad(prepare(lambda x: cell(x) * 2))(ms.Tensor([1.0])).item()


assert gradient(hooked=False, prepare=ms.jit) == 6, "wrong even without the hook"
assert gradient(hooked=True, prepare=lambda function: function) == 60, "wrong even without jit"
expected, actual = 60, gradient(hooked=True, prepare=ms.jit)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
