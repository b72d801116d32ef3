"""A frozen module runs under no_grad, which also zeroes the gradient of its input and of all before it."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt


def gradient(frozen):
    layer, x = jt.nn.Linear(1, 1, bias=False), jt.ones((1, 1))
    layer.weight.assign(jt.full((1, 1), 3.0))
    if frozen and "--workaround" in sys.argv:
        layer.weight.stop_grad()
    elif frozen:
        layer.requires_grad_(False)
    return jt.grad(layer(x), x).item()


assert gradient(frozen=False) == 3, "wrong even without freezing"
expected, actual = 3, gradient(frozen=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
