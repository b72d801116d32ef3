"""A scripted, traced or exported model holds only the forward computation, so it drops or refuses gradient hooks."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def gradient(model):
    x = torch.ones(1, requires_grad=True)
    model(x).backward()
    return x.grad.item()


def exported(model):
    if "--workaround" in sys.argv:
        torch.compiler.reset()  # or else the code for the unhooked model is reused
        return torch.compile(model, backend="aot_eager")
    return torch.export.export(model, (torch.ones(1),)).module()


model = torch.nn.Sequential(torch.nn.ReLU())
assert gradient(exported(model)) == 1, "wrong even without the hook"
model[0].register_full_backward_hook(lambda module, grad_input, grad_output: (grad_input[0] * 10,))
assert gradient(model) == 10, "wrong even without the export"
expected, actual = 10, gradient(exported(model))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
