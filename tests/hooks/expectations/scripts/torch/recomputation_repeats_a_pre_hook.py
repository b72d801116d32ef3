"""Recomputation runs a pre-hook again, so a tensor hook that it puts on the input applies twice."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch
from torch.utils.checkpoint import checkpoint


def hook_input(module, args):
    args[0].register_hook(lambda grad: grad * 10)


def gradient(hooked, recomputed):
    layer, x = torch.nn.ReLU(), torch.ones(1, requires_grad=True)
    hidden = x * 3
    if hooked and "--workaround" in sys.argv:
        hook_input(layer, [hidden])
    elif hooked:
        layer.register_forward_pre_hook(hook_input)
    output = checkpoint(layer, hidden, use_reentrant=True) if recomputed else layer(hidden)
    output.backward()
    return x.grad.item()


assert gradient(hooked=False, recomputed=True) == 3, "wrong even without the hook"
assert gradient(hooked=True, recomputed=False) == 30, "wrong even without recomputation"
expected, actual = 30, gradient(hooked=True, recomputed=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
