"""A compiled graph keeps the hooks that the model had at compilation: a removed one stays, a new one is ignored."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def tenfold(cell, args, output):
    return output * 10


def model(x):
    return cell(x) * 2


def new_model(x):
    return cell(x) * 2


cell, x = ms.nn.ReLU(), ms.Tensor([1.0])
handle = cell.register_forward_hook(tenfold)
compiled = ms.jit(model)
assert compiled(x).item() == 20, "wrong even before the removal"
handle.remove()
if "--workaround" in sys.argv:
    compiled = ms.jit(new_model)
assert model(x).item() == 2, "wrong even without jit"
expected, actual = 2, compiled(x).item()
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
