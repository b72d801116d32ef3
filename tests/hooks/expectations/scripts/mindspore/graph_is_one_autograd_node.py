"""A compiled graph is one node to autograd, so a hook on one of its outputs misses that value's other uses."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def model(x):
    features = x * 3
    return features * 2, features


def gradient(function, hooked):
    def loss_of(x):
        output, features = function(x)
        if hooked:
            features.register_hook(lambda grad: None if grad is None else grad * 10)
        return output

    return ms.grad(loss_of)(ms.Tensor([1.0])).item()


compiled = ms.jit(model)
assert gradient(compiled, hooked=False) == 6, "wrong even without the hook"
assert gradient(model, hooked=True) == 60, "wrong even without jit"
expected, actual = 60, gradient(compiled, hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
