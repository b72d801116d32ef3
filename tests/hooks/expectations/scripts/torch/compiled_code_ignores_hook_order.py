"""Compiled code does not notice that the same hooks have changed their order."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch

torch._dynamo.config.skip_nnmodule_hook_guards = False  # documented to notice any change to the hooks


def doubled(module, args, output):
    return output * 2


def model(x):
    return relu(x)


relu, x = torch.nn.ReLU(), torch.ones(1)
relu.register_forward_hook(lambda module, args, output: output + 1)
handle = relu.register_forward_hook(doubled)
compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
assert compiled(x).item() == 4, "wrong even before the order changes"
handle.remove()
relu.register_forward_hook(doubled, prepend=True)
if "--workaround" in sys.argv:
    torch.compiler.reset()
assert model(x).item() == 3, "wrong even without compiling"
expected, actual = 3, compiled(x).item()
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
