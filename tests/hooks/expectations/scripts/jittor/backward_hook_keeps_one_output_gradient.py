"""A backward hook keeps one output gradient, so two uses of a module side by side get the same one."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import jittor as jt

module, x, calls = jt.nn.Identity(), jt.ones(1), []


def record(module, grad_input, grad_output):
    calls.append((grad_input[0].item(), grad_output[0].item()))


module.register_backward_hook(record)
assert jt.grad(module(x) * 5, x).item() == 5, "the gradient is wrong"
assert calls == [(5, 5)], "wrong even for one use"
calls.clear()
assert jt.grad(module(x * 2) * 5 + module(x) * 7, x).item() == 17, "the gradient is wrong"
expected, actual = [(5, 5), (7, 7)], sorted(calls)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
