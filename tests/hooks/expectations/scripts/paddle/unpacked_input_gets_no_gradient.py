"""Under saved-tensor hooks that go through NumPy, reentrant recomputation gives its input no gradient."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def gradient(hooked):
    layer = paddle.nn.Linear(1, 1, bias_attr=False)
    layer.weight.set_value(paddle.to_tensor([[3.0]]))
    x = paddle.to_tensor([[1.0]], stop_gradient=False)
    recompute = paddle.distributed.fleet.utils.recompute
    if hooked:
        with paddle.autograd.saved_tensors_hooks(lambda tensor: tensor.numpy(), paddle.to_tensor):
            output = recompute(layer, x, preserve_rng_state=False)
    else:
        output = recompute(layer, x, preserve_rng_state=False)
    output.sum().backward()
    return None if x.grad is None else x.grad.item()


assert gradient(hooked=False) == 3, "wrong even without the hooks"
expected, actual = 3, gradient(hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
