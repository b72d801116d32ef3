"""A compiled graph saves its tensors without the pack and unpack hooks, which are for PyNative mode only."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def square(x):
    return x * x


def gradient(function, factor):
    with ms.saved_tensors_hooks(lambda tensor: tensor, lambda packed: packed * factor):
        return ms.grad(lambda x: function(x).sum())(ms.Tensor([3.0])).item()


assert gradient(ms.jit(square), factor=1) == 6, "wrong even with hooks that change nothing"
assert gradient(square, factor=10) == 60, "wrong even without jit"
expected, actual = 60, gradient(ms.jit(square), factor=10)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
