"""A backward hook is applied again when the first derivative is differentiated."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt


class Cube(jt.Module):
    def execute(self, x):
        return x * x * x


def second_derivative(hooked):
    cube, x = Cube(), jt.ones(1)
    if hooked:
        cube.register_backward_hook(lambda module, grad_input, grad_output: (grad_input[0] * 2,))
    first = jt.grad(cube(x), x)
    assert first.item() == (6 if hooked else 3), "the first derivative is wrong"
    return jt.grad(first, x).item()


assert second_derivative(hooked=False) == 6, "wrong even without the hook"
# The hook makes the first derivative 6x^2, whose derivative is 12x.
expected, actual = 12, second_derivative(hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
