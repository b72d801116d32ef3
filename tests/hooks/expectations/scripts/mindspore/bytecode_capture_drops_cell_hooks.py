"""Bytecode capture compiles a cell's construct and drops the cell's hooks."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def tenfold(cell, args, output):
    return output * 10


def plain_model(x):
    return plain(x) * 2


def hooked_model(x):
    return hooked(x) * 2


plain, hooked, x = ms.nn.ReLU(), ms.nn.ReLU(), ms.Tensor([1.0])
hooked.register_forward_hook(tenfold)
mode = "ast" if "--workaround" in sys.argv else "bytecode"
assert ms.jit(plain_model, capture_mode=mode)(x).item() == 2, "wrong even without the hook"
assert hooked_model(x).item() == 20, "wrong even without jit"
expected, actual = 20, ms.jit(hooked_model, capture_mode=mode)(x).item()
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
