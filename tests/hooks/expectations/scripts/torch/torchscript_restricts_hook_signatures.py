"""TorchScript compiles hooks, and accepts only the plain signature with its input annotated as a tuple."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def plain(module, args, output):
    return output * 10


def annotated(module, args: tuple[torch.Tensor], output):
    return output * 10


model, x = torch.nn.ReLU(), torch.ones(1)
assert torch.jit.script(torch.nn.Identity())(x).item() == 1, "wrong even without the hook"
model.register_forward_hook(annotated if "--workaround" in sys.argv else plain)
assert model(x).item() == 10, "wrong even without scripting"
try:
    actual = torch.jit.script(model)(x).item()
except RuntimeError as error:
    actual = str(error).splitlines()[0]
expected = 10
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
