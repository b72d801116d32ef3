"""Graph compilation ignores the options prepend and with_kwargs."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def plus_one(cell, args, output):
    return output + 1


def tenfold(cell, args, output):
    return output * 10


def model(x):
    return cell(x)


cell, x = ms.nn.ReLU(), ms.Tensor([1.0])
if "--workaround" in sys.argv:
    cell.register_forward_hook(tenfold)
    cell.register_forward_hook(plus_one)
else:
    cell.register_forward_hook(plus_one)
    cell.register_forward_hook(tenfold, prepend=True)
assert model(x).item() == 11, "wrong even without jit"
expected, actual = 11, ms.jit(model)(x).item()
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
