"""A backward hook is an input hook and an output hook, so it and an output backward hook replace each other."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt


def gradient(with_backward_hook):
    module, x = jt.nn.Identity(), jt.ones(1)
    module.register_output_backward_hook(lambda grad_output: (grad_output[0] * 10,))
    if with_backward_hook and "--workaround" in sys.argv:
        module.register_input_backward_hook(lambda grad_input: None)
    elif with_backward_hook:
        module.register_backward_hook(lambda module, grad_input, grad_output: None)
    return jt.grad(module(x) * 3, x).item()


assert gradient(with_backward_hook=False) == 30, "wrong even without the second hook"
expected, actual = 30, gradient(with_backward_hook=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
