"""Code that was compiled for a module without hooks is reused when that module, or another of its class, has one."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch

if "--workaround" in sys.argv:
    torch._dynamo.config.skip_nnmodule_hook_guards = False


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.relu = torch.nn.ReLU()

    def forward(self, x):
        return self.relu(x) * 2


model, x = Model(), torch.ones(1)
compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
assert compiled(x).item() == 2, "wrong even without the hook"
model.relu.register_forward_hook(lambda module, args, output: output * 10)
assert model(x).item() == 20, "wrong even without compiling"
expected, actual = 20, compiled(x).item()
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
