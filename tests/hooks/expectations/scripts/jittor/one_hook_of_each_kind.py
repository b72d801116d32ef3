"""A module holds one hook of each kind, so a later one silently replaces an earlier one."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt


def plus_one(module, args, output):
    return output + 1


def tenfold(module, args, output):
    return output * 10


module, x = jt.nn.Identity(), jt.ones(1)
module.register_forward_hook(plus_one)
assert module(x).item() == 2, "wrong even with one hook"
if "--workaround" in sys.argv:
    module.register_forward_hook(lambda module, args, output: tenfold(module, args, plus_one(module, args, output)))
else:
    module.register_forward_hook(tenfold)
expected, actual = 20, module(x).item()
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
