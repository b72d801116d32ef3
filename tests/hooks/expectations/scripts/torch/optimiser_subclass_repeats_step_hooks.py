"""Each optimiser class wraps its own step, so super().step() runs the step hooks a second time."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


class Subclass(torch.optim.SGD):
    def step(self):
        return super().step()


def count_calls(optimizer_class):
    optimizer, calls = optimizer_class([torch.ones(1, requires_grad=True)]), []
    optimizer.register_step_post_hook(lambda *args: calls.append(1))
    optimizer.step()
    return len(calls)


# The base class wraps its step only when its own first instance is made, as here.
assert count_calls(torch.optim.SGD) == 1, "wrong even without a subclass"
expected, actual = 1, count_calls(Subclass)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
