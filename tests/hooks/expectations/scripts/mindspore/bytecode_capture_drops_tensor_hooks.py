"""Bytecode capture leaves Tensor.register_hook out of the graph."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def tenfold(grad):
    return grad * 10


def plain_model(x):
    return x * 3 * 2


def hooked_model(x):
    hidden = x * 3
    hidden.register_hook(tenfold)
    return hidden * 2


def gradient(function):
    return ms.grad(lambda x: function(x).sum())(ms.Tensor([1.0])).item()


mode = "ast" if "--workaround" in sys.argv else "bytecode"
assert gradient(ms.jit(plain_model, capture_mode=mode)) == 6, "wrong even without the hook"
assert gradient(hooked_model) == 60, "wrong even without jit"
expected, actual = 60, gradient(ms.jit(hooked_model, capture_mode=mode))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
