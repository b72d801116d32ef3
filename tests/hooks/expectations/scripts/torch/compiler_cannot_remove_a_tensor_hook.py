"""The compiler fails when a model removes a hook from an intermediate value."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def model(x):
    hidden = x * 3
    handle = hidden.register_hook(lambda grad: grad * 10)
    handle.remove()
    return hidden * 2


def gradient(function):
    x = torch.ones(1, requires_grad=True)
    try:
        function(x).backward()
    except AssertionError as error:
        return str(error).splitlines()[0]
    return x.grad.item()


assert gradient(model) == 6, "wrong even without compiling"
expected, actual = 6, gradient(torch.compile(model, backend="aot_eager"))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
