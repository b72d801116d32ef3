"""In a graph, a tensor that is both hooked and changed in place by copy_ can make compilation fail."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def plus_one(grad):
    return grad + 1


def model(x, hooked):
    y = x * 3
    if hooked:
        y.register_hook(plus_one)
    y.copy_(y * 2)
    return y


x = ms.Tensor([1.0])
assert model(x, True).item() == 6, "wrong even without jit"
assert ms.jit(model)(x, False).item() == 6, "wrong even without the hook"
try:
    actual = ms.jit(model)(x, True).item()
except RuntimeError as error:
    actual = " ".join(str(error).split())
expected = 6
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
