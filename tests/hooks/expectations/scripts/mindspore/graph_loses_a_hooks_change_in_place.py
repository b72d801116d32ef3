"""In a graph, a forward hook's or a pre-hook's change in place is lost if the hook returns None."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def tenfold(cell, args, output):
    output.copy_(output * 10)
    return output if workaround else None


def model(x):
    return cell(x) * 2


workaround = "--workaround" in sys.argv
cell, x = ms.nn.ReLU(), ms.Tensor([1.0])
cell.register_forward_hook(tenfold)
assert model(x).item() == 20, "wrong even without jit"
expected, actual = 20, ms.jit(model)(x).item()
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
