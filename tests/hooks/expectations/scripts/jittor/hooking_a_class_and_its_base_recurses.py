"""Hooks are installed by swapping methods on the class, and two swaps in one hierarchy call each other for ever."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt

sys.setrecursionlimit(500)  # Jittor raises it to a million


def output(hooked):
    class Base(jt.nn.Module):
        def execute(self, x):
            return x * 3

    class Derived(Base):
        def __call__(self, x):
            return super().__call__(x)

    derived, base = Derived(), Base()
    if hooked:
        derived.register_forward_hook(lambda module, args, output: None)
        base.register_forward_hook(lambda module, args, output: None)
    try:
        return derived(jt.ones(1)).item()
    except RecursionError:
        return "a RecursionError"


assert output(hooked=False) == 3, "wrong even without the hooks"
expected, actual = 3, output(hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
