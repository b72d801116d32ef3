"""A view that a compiled graph returns is made anew outside it, without the hook that the graph put on it."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def model(x, hooked):
    flat = x.flatten()
    if hooked:
        flat.register_hook(lambda grad: grad * 10)
    return flat.clone() if "--workaround" in sys.argv else flat


def gradient(function, hooked):
    x = torch.ones(1, 1, requires_grad=True)
    function(x, hooked).sum().backward()
    return x.grad.item()


compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
assert gradient(compiled, hooked=False) == 1, "wrong even without the hook"
assert gradient(model, hooked=True) == 10, "wrong even without compiling"
expected, actual = 10, gradient(compiled, hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
