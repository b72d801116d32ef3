"""Under saved-tensor hooks, recomputation from a view that was taken under no_grad gives a weight a wrong gradient."""

import contextlib
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch
from torch.utils.checkpoint import checkpoint


def gradient(context):
    x, weight = torch.full((1,), 3.0, requires_grad=True), torch.full((1,), 100.0, requires_grad=True)
    with torch.no_grad():
        view = x.view(1)
    if "--workaround" in sys.argv:
        view = view.detach()
    with context:
        y = checkpoint(lambda value: value * weight, view, use_reentrant=False)
    y.sum().backward()
    return weight.grad.item()


assert gradient(contextlib.nullcontext()) == 3, "wrong even without the hooks"
expected, actual = 3, gradient(torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda saved: saved))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
