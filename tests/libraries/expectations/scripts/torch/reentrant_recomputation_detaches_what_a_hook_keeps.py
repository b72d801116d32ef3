"""A reentrant checkpoint records no graph in its forward pass, so a loss on what a hook kept there trains nothing."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch
from torch.utils.checkpoint import checkpoint


def gradient(run):
    layer, kept = torch.nn.Linear(1, 1), []
    layer.register_forward_hook(lambda module, args, output: kept.append(output))
    output = run(lambda x: 2 * layer(x), torch.ones(1, requires_grad=True))
    (output + 10 * kept[0]).backward()
    return layer.weight.grad.item()


expected = gradient(lambda block, x: block(x))
actual = gradient(lambda block, x: checkpoint(block, x, use_reentrant="--workaround" not in sys.argv))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
