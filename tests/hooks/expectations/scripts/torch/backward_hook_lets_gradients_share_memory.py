"""With a module backward hook, the gradients of two inputs can share memory, so later passes add to it twice."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


class Add(torch.nn.Module):
    def forward(self, x, z):
        return x + z.flatten()


def gradient(hooked):
    module = Add()
    if hooked:
        module.register_full_backward_pre_hook(lambda module, grad_output: None)
    x = torch.ones(1, requires_grad=True)
    z = torch.ones(1, 1, requires_grad=True)
    for _ in range(2):
        (module(x, z=z) * 3).backward()
    return z.grad.item()


assert gradient(hooked=False) == 6, "wrong even without the hook"
expected, actual = 6, gradient(hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
