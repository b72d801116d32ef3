"""A backward hook may return a bare tensor, which is taken as a tuple of one."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def gradient(wrap):
    cell = ms.nn.ReLU()
    cell.register_backward_hook(lambda cell, grad_input, grad_output: wrap(grad_input[0] * 10))
    return ms.grad(lambda x: cell(x * 3))(ms.Tensor([1.0])).item()


assert gradient(lambda grad: (grad,)) == 30, "wrong even with a tuple"
expected = "refused"
try:
    actual = gradient(lambda grad: grad)
except (RuntimeError, TypeError):
    actual = "refused"
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
