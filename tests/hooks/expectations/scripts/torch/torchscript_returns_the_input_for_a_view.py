"""TorchScript cancels two transposes and returns its input, so a hook on the result meets the input's other uses."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def model(x):
    return x.t().t()


def gradient(function):
    x = torch.ones(2, 2, requires_grad=True)
    y = function(x)
    y.register_hook(lambda grad: grad * 10)
    (y + x).sum().backward()
    return x.grad[0, 0].item()


assert gradient(model) == 11, "wrong even without tracing"
expected, actual = 11, gradient(torch.jit.trace(model, torch.ones(2, 2)))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
