"""A backward hook takes the output gradient before the forward hook, not at the output that the caller had."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt


def output_gradient(with_forward_hook):
    module, x, seen = jt.nn.Identity(), jt.ones(1), []
    module.register_backward_hook(lambda module, grad_input, grad_output: seen.append(grad_output[0].item()))
    if with_forward_hook:
        module.register_forward_hook(lambda module, args, output: output * 2)
    jt.grad(module(x) * 5, x).sync()
    return seen[0]


assert output_gradient(with_forward_hook=False) == 5, "wrong even without the forward hook"
expected, actual = 5, output_gradient(with_forward_hook=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
