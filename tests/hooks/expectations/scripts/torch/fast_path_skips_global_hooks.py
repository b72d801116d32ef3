"""In evaluation, an encoder layer takes a fused path on which global hooks do not fire for its children."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch

if "--workaround" in sys.argv:
    torch.backends.mha.set_fastpath_enabled(False)


def fires_on_norm(training):
    layer = torch.nn.TransformerEncoderLayer(4, 2, 4, batch_first=True).train(training)
    modules = []
    hook = torch.nn.modules.module.register_module_forward_hook(lambda module, *rest: modules.append(module))
    with hook, torch.no_grad():
        layer(torch.ones(1, 2, 4))
    return layer.norm1 in modules


assert fires_on_norm(training=True), "fails even in training"
expected, actual = True, fires_on_norm(training=False)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
