"""Compiled autograd traces each backward hook, and raises if the hook deletes an attribute that it gave a tensor."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def hook(module, grad_input, grad_output):
    module.weight.pending = grad_output[0]
    del module.weight.pending


def outcome(hook):
    layer = torch.nn.Linear(1, 1)
    layer.register_full_backward_hook(hook)
    try:
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
            layer(torch.ones(1, requires_grad=True)).backward()
    except RuntimeError as error:
        return type(error).__name__
    return "no error"


expected = outcome(lambda *args: None)
assert expected == "no error", "wrong even with a hook that does nothing"
actual = outcome(hook)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
