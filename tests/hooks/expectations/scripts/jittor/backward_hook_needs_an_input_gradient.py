"""A backward hook hangs on the module's inputs, so it never fires when only weights are differentiated."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt


def count_calls(for_input):
    layer, x, calls = jt.nn.Linear(1, 1, bias=False), jt.ones((1, 1)), []
    layer.register_backward_hook(lambda *args: calls.append(1))
    gradients = jt.grad(layer(x), [layer.weight, x] if for_input else [layer.weight])
    assert gradients[0].item() == 1, "the gradient is wrong"
    return len(calls)


assert count_calls(for_input=True) == 1, "fails even if the input is differentiated"
expected, actual = 1, count_calls(for_input="--workaround" in sys.argv)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
