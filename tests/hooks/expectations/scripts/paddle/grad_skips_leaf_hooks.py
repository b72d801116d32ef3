"""paddle.grad does not run the hooks of a leaf, though backward() does."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def gradient(hooked, functional):
    x = paddle.to_tensor([1.0], stop_gradient=False)
    if hooked:
        x.register_hook(lambda grad: grad * 10)
    if functional:
        return paddle.grad(x * 3, x)[0].item()
    (x * 3).backward()
    return x.grad.item()


assert gradient(hooked=False, functional=True) == 3, "wrong even without the hook"
assert gradient(hooked=True, functional=False) == 30, "wrong even with backward()"
expected, actual = 30, gradient(hooked=True, functional="--workaround" not in sys.argv)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
