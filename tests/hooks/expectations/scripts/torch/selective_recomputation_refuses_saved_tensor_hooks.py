"""Selective recomputation warns or raises inside saved-tensor hooks, unless it is told whether to use them."""

import sys
import warnings

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

options = {"respect_saved_tensors_hooks": True} if "--workaround" in sys.argv else {}


def keep_products():
    return create_selective_checkpoint_contexts([torch.ops.aten.mul.Tensor])


def gradient():
    x = torch.tensor(3.0, requires_grad=True)
    checkpoint(lambda x: x * x, x, use_reentrant=False, context_fn=keep_products, **options).backward()
    return x.grad.item()


assert gradient() == 6, "wrong even without the hooks"
warnings.filterwarnings("error", "A saved_tensors_hooks context")
try:
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor, lambda tensor: tensor):
        actual = gradient()
except (RuntimeError, Warning) as error:
    actual = str(error)[:100]
print(f"expected 6, actual {actual}")
sys.exit(0 if actual == 6 else 1)
