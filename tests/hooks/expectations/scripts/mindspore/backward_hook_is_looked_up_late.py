"""A backward hook is looked up in the backward pass, so one that was removed after the forward pass does not run."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def gradient(remove):
    cell = ms.nn.ReLU()

    def model(x):
        handle = cell.register_backward_hook(lambda cell, grad_input, grad_output: (grad_input[0] * 10,))
        output = cell(x)
        if remove:
            handle.remove()
        return output

    return ms.grad(model)(ms.Tensor([1.0])).item()


assert gradient(remove=False) == 10, "wrong even if the hook stays"
expected, actual = 10, gradient(remove="--workaround" not in sys.argv)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
