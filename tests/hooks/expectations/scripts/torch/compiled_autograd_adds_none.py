"""Compiled autograd fails when it must add a gradient that is None, with or without hooks."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


class Ignoring(torch.autograd.Function):
    @staticmethod
    def forward(ctx, used, ignored):
        return used.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad, None


def compiled_backward(loss):
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
        loss.backward()


def gradient(backward):
    x = torch.ones(1, requires_grad=True)
    hidden = x * 3
    try:
        backward(Ignoring.apply(hidden * 2, hidden))
    except TypeError as error:
        return str(error)
    return x.grad.item()


assert gradient(torch.Tensor.backward) == 6, "wrong even without compiling"
expected, actual = 6, gradient(compiled_backward)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
