"""A Var that needs no gradient can be hooked without an error, though the hook can never fire."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt


def is_refused(var):
    try:
        var.register_hook(lambda grad: grad)
    except RuntimeError:
        return True
    return False


assert not is_refused(jt.ones(1)), "refused even for a Var that needs a gradient"
expected, actual = True, is_refused(jt.ones(1).stop_grad())
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
