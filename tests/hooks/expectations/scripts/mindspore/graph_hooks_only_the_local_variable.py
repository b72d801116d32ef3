"""Under jit, register_hook acts only on the local variable, so one that a hook or a helper makes is lost."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def tenfold(grad):
    return grad * 10


def hook_output(cell, args, output):
    output.register_hook(tenfold)
    return output if workaround else None


def model(x):
    return cell(x) * 2


workaround = "--workaround" in sys.argv
cell, x = ms.nn.ReLU(), ms.Tensor([1.0])
cell.register_forward_hook(hook_output)
assert ms.grad(model)(x).item() == 20, "wrong even without jit"
compiled = ms.jit(model)
expected, actual = 20, ms.grad(lambda x: compiled(x).sum())(x).item()
assert actual in {2, 20}, "neither the hooked result nor the one without the hook"
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
