"""A backward hook sends None back for an unused value, which erases that value's gradient from its other uses."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt


class Twice(jt.nn.Module):
    def execute(self, x):
        return x, x


def gradient(hooked):
    module, x = Twice(), jt.float32([1.0])
    if hooked:
        module.register_backward_hook(lambda module, grad_input, grad_output: None)
    used, _ = module(x)
    return jt.grad(used.sum(), x).item()


assert gradient(hooked=False) == 1, "wrong even without the hook"
expected, actual = 1, gradient(hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
