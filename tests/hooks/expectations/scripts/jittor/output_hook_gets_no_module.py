"""register_output_backward_hook passes its hook only the gradients, not the module."""

import functools
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt

module, x, calls = jt.nn.Identity(), jt.ones(1), []


def hook(*args):
    calls.append(args)


module.register_output_backward_hook(functools.partial(hook, module) if "--workaround" in sys.argv else hook)
assert jt.grad(module(x) * 3, x).item() == 3, "the gradient is wrong"
assert len(calls) == 1, "the hook did not run once"
expected, actual = True, calls[0][0] is module
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
