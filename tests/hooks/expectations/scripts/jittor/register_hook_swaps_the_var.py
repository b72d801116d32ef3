"""register_hook swaps in a new Var, so hooks on leaves never fire, earlier uses are missed, and order reverses."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt


def gradient(hooked):
    x = jt.ones(1)
    used = x.clone() if "--workaround" in sys.argv else x
    if hooked:
        used.register_hook(lambda grad: grad * 10)
    return jt.grad(used * 3, x).item()


assert gradient(hooked=False) == 3, "wrong even without the hook"
expected, actual = 30, gradient(hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
