"""A backward hook that is registered on the wrapper that torch.compile returns never runs."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def tenfold(module, grad_input, grad_output):
    return (grad_input[0] * 10,)


def gradient(module):
    x = torch.ones(1, requires_grad=True)
    module(x).backward()
    return x.grad.item()


assert gradient(torch.compile(torch.nn.ReLU(), backend="aot_eager")) == 1, "wrong even without the hook"
torch.compiler.reset()  # or else the code for the unhooked module is reused
module = torch.nn.ReLU()
if "--workaround" in sys.argv:
    module.register_full_backward_hook(tenfold)
wrapper = torch.compile(module, backend="aot_eager")
if "--workaround" not in sys.argv:
    wrapper.register_full_backward_hook(tenfold)
expected, actual = 10, gradient(wrapper)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
