"""Under saved-tensor hooks, a change in place to a saved weight is missed, and the gradient uses the new values."""

import contextlib
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def gradient(context):
    x, weight = (paddle.to_tensor([1.0], stop_gradient=False) for _ in range(2))
    with context:
        output = x * weight
    with paddle.no_grad():
        weight.add_(paddle.ones([1]))
    try:
        output.backward()
    except RuntimeError:
        return "refused, or 1"
    return "refused, or 1" if x.grad.item() == 1 else x.grad.item()


def pack(tensor):
    return paddle.to_tensor(tensor.numpy()) if "--workaround" in sys.argv else tensor


assert gradient(contextlib.nullcontext()) == "refused, or 1", "wrong even without the hooks"
expected, actual = "refused, or 1", gradient(paddle.autograd.saved_tensors_hooks(pack, lambda tensor: tensor))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
