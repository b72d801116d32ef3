"""A hook on a view never fires if the view is then changed in place. fully_shard loses its own hook in this way."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def gradient(is_view, hooked):
    x = torch.ones(1, 1, requires_grad=True)
    hidden = x * 2
    if is_view:
        hidden = hidden.flatten()
    if hooked:
        hidden.register_hook(lambda grad: grad * 10)
    hidden.mul_(3).sum().backward()
    return x.grad.item()


assert gradient(is_view=True, hooked=False) == 6, "wrong even without the hook"
assert gradient(is_view=False, hooked=True) == 60, "wrong even without the view"
expected, actual = 60, gradient(is_view=True, hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
