"""A compiled program saves its tensors without the pack and unpack hooks, which are for dynamic graphs only."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def square(x):
    return x * x


def gradient(function, factor):
    x = paddle.to_tensor([3.0], stop_gradient=False)
    with paddle.autograd.saved_tensors_hooks(lambda tensor: tensor, lambda packed: packed * factor):
        output = function(x)
    output.backward()
    return x.grad.item()


compiled = paddle.jit.to_static(square, full_graph=True)
assert gradient(compiled, factor=1) == 6, "wrong even with hooks that change nothing"
assert gradient(square, factor=10) == 60, "wrong even without to_static"
expected, actual = 60, gradient(compiled, factor=10)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
