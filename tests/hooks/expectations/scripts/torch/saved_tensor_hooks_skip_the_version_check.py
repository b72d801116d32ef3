"""Under saved-tensor hooks, a change in place to a saved weight is missed, and the gradient uses the new values."""

import contextlib
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def gradient(context):
    x, weight = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True)
    with context:
        output = x * weight
    with torch.no_grad():
        weight.add_(torch.ones([1]))
    try:
        output.backward()
    except RuntimeError:
        return "refused, or 1"
    return "refused, or 1" if x.grad.item() == 1 else x.grad.item()


def pack(tensor):
    return tensor.detach().clone() if "--workaround" in sys.argv else tensor


assert gradient(contextlib.nullcontext()) == "refused, or 1", "wrong even without the hooks"
expected, actual = "refused, or 1", gradient(torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
