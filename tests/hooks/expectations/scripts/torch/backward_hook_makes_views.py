"""A module backward hook turns the module's inputs and outputs into views, which may not be changed in place."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def gradient(hooked):
    relu = torch.nn.ReLU(inplace="--workaround" not in sys.argv)
    if hooked:
        relu.register_full_backward_hook(lambda *args: None)
    x = torch.ones(1, requires_grad=True)
    try:
        relu(x * 3).backward()
    except RuntimeError as error:
        if "is being modified inplace" not in str(error):
            raise
        return str(error)
    return x.grad.item()


assert gradient(hooked=False) == 3, "wrong even without the hook"
expected, actual = 3, gradient(hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
