"""A call with keywords passes them to every forward hook and pre-hook as a further argument."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt


class Shift(jt.Module):
    def execute(self, x, shift=0):
        return x + shift


def output(**keywords):
    module = Shift()
    if "--workaround" in sys.argv:
        module.register_forward_hook(lambda module, args, output, kwargs=None: output * 10)
    else:
        module.register_forward_hook(lambda module, args, output: output * 10)
    try:
        return module(jt.ones(1), **keywords).item()
    except TypeError as error:
        return str(error)


assert output() == 10, "wrong even without keywords"
expected, actual = 20, output(shift=1)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
