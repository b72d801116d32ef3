"""After a conversion that swaps a parameter's contents, the parameter's hooks no longer fire."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def gradient(swap):
    torch.__future__.set_swap_module_params_on_conversion(swap)
    layer = torch.nn.Linear(1, 1)
    if "--workaround" not in sys.argv:
        layer.weight.register_hook(lambda grad: grad * 10)
    layer.double()
    if "--workaround" in sys.argv:
        layer.weight.register_hook(lambda grad: grad * 10)
    layer(torch.ones(1, dtype=torch.float64)).backward()
    return layer.weight.grad.item()


assert gradient(swap=False) == 10, "wrong even without swapping"
expected, actual = 10, gradient(swap=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
