"""A backward hook is stored in a closure over its module, which a copy shares and pickle refuses."""

import copy
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt


def record(module, grad_input, grad_output):
    received.append(module)


def hook_receives(module):
    x = jt.ones(1)
    assert jt.grad(module(x) * 3, x).item() == 3, "the gradient is wrong"
    return received.pop() is module


original, received = jt.nn.Identity(), []
original.register_backward_hook(record)
copied = copy.deepcopy(original)
if "--workaround" in sys.argv:
    copied.register_backward_hook(record)
assert hook_receives(original), "wrong even for the original"
expected, actual = True, hook_receives(copied)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
