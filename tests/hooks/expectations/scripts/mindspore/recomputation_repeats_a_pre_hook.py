"""Recomputation runs a child's pre-hook again, so a tensor hook that it puts on the input applies twice."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def hook_input(cell, args):
    args[0].register_hook(lambda grad: grad * 10)


def gradient(hooked, recomputed):
    part = ms.nn.SequentialCell([ms.nn.ReLU()])
    if recomputed:
        part.recompute(use_reentrant=False)
    if hooked and "--workaround" not in sys.argv:
        part[0].register_forward_pre_hook(hook_input)

    def model(x):
        hidden = x * 3
        if hooked and "--workaround" in sys.argv:
            hook_input(part, [hidden])
        return part(hidden)

    return ms.grad(model)(ms.Tensor([1.0])).item()


assert gradient(hooked=False, recomputed=True) == 3, "wrong even without the hook"
assert gradient(hooked=True, recomputed=False) == 30, "wrong even without recomputation"
expected, actual = 30, gradient(hooked=True, recomputed=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
