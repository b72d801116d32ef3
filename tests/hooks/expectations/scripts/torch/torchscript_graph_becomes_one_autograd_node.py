"""From its second call on, a TorchScript graph is one autograd node, so a hook on a result misses its use inside."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def model(x):
    hidden = x * 2
    return hidden, hidden * 2


def gradient(function):
    x = torch.ones(2, requires_grad=True)
    hidden, output = function(x)
    hidden.register_hook(lambda grad: None if grad is None else grad * 10)
    output.sum().backward()
    return x.grad[0].item()


scripted = torch.jit.script(model)
with torch.jit.optimized_execution("--workaround" not in sys.argv):
    assert gradient(model) == gradient(scripted) == 40, "wrong even in eager mode or in the first call"
    expected, actual = 40, gradient(scripted)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
