"""eval() also stops the gradients of the weights, with or without hooks."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt


def gradient(evaluating):
    layer = jt.nn.Linear(1, 1, bias=False)
    if evaluating:
        layer.eval()
    if "--workaround" in sys.argv:
        layer.weight.start_grad()
    return jt.grad(layer(jt.full((1, 1), 3.0)), layer.weight).item()


assert gradient(evaluating=False) == 3, "wrong even in training"
expected, actual = 3, gradient(evaluating=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
