"""A backward hook sees only the Vars at the top level of the inputs and outputs."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt


class Triple(jt.Module):
    def execute(self, argument):
        x = argument[0] if isinstance(argument, list) else argument
        return x * 3


def count_calls(nested):
    module, x, calls = Triple(), jt.ones(1), []
    module.register_backward_hook(lambda *args: calls.append(1))
    assert jt.grad(module([x] if nested else x), x).item() == 3, "the gradient is wrong"
    return len(calls)


assert count_calls(nested=False) == 1, "fails even for a Var at the top level"
expected, actual = 1, count_calls(nested="--workaround" not in sys.argv)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
