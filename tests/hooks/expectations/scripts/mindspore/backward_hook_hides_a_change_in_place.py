"""With a backward hook on a cell, the gradient misses an in-place change to that cell's output."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Double(ms.nn.Cell):
    def construct(self, x):
        return x * 2


def gradient(hooked):
    cell = Double()
    if hooked:
        cell.register_backward_hook(lambda cell, grad_input, grad_output: None)

    def loss_of(x):
        output = cell(x)
        output.copy_(output * 3)
        return output

    return ms.grad(loss_of)(ms.Tensor([1.0])).item()


assert gradient(hooked=False) == 6, "wrong even without the hook"
expected, actual = 6, gradient(hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
