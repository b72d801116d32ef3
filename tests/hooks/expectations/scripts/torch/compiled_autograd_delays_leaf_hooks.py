"""Compiled autograd runs the hooks of leaves in another order, relative to those of intermediate values."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def order(backward):
    calls = []
    first, second = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True)
    hidden = first * 2
    for name, tensor in {"first": first, "hidden": hidden, "second": second}.items():
        tensor.register_hook(lambda grad, name=name: calls.append(name))
    backward((hidden * second).sum())
    assert first.grad.item() == second.grad.item() == 2, "the gradients are wrong"
    return calls


def compiled_backward(loss):
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
        loss.backward()


expected, actual = order(torch.Tensor.backward), order(compiled_backward)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
