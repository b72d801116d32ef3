"""A gradient hook may return an empty tuple or another dtype without any error."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt


def is_refused(hook):
    module, x = jt.nn.Identity(), jt.ones(1)
    module.register_backward_hook(lambda module, grad_input, grad_output: hook(grad_input[0]))
    output = module(x * 3) * 2
    try:
        jt.grad(output, x).sync()
    except Exception:
        return True
    return False


assert not is_refused(lambda grad: (grad,)), "fails even with a right result"
expected = [True, True]
actual = [is_refused(lambda grad: ()), is_refused(lambda grad: (grad.float16(),))]
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
