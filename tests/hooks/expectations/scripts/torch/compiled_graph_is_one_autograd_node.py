"""A compiled graph is one node to autograd, so hooks outside it do not see the gradients and the order inside it."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def model(x):
    features = x * 3
    return features * 2, features


def gradient(function, hooked):
    x = torch.ones(1, requires_grad=True)
    output, features = function(x)
    if hooked:
        features.register_hook(lambda grad: None if grad is None else grad * 10)
    output.backward()
    return x.grad.item()


compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
assert gradient(compiled, hooked=False) == 6, "wrong even without the hook"
assert gradient(model, hooked=True) == 60, "wrong even without compiling"
expected, actual = 60, gradient(compiled, hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
