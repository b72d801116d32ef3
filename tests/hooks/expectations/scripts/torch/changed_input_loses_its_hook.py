"""A hook that compiled code puts on one of its inputs is lost if the code then changes that input in place."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def model(x, hooked):
    if "--workaround" in sys.argv:
        x = x.clone()
    if hooked:
        x.register_hook(lambda grad: grad * 10)
    x.mul_(2)
    return x * 1


def gradient(function, hooked):
    x = torch.ones(1, requires_grad=True)
    function(x * 1, hooked).sum().backward()
    return x.grad.item()


compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
assert gradient(compiled, hooked=False) == 2, "wrong even without the hook"
assert gradient(model, hooked=True) == 20, "wrong even without compiling"
expected, actual = 20, gradient(compiled, hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
