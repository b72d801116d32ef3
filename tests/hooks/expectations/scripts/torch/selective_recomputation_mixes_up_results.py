"""Selective recomputation hands out kept results by operation and count, so a layer can get a hook's result."""

import functools
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts


class Peak(torch.nn.Module):
    def forward(self, x):
        return (x * x.max()).square()


def gradient(hooked):
    layer, records = Peak(), []

    def record_once(module, args):
        if not records or "--workaround" in sys.argv:
            records.append((args[0].detach() * 100).max())

    if hooked:
        layer.register_forward_pre_hook(record_once)
    keep_max = functools.partial(create_selective_checkpoint_contexts, [torch.ops.aten.max.default])
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    checkpoint(layer, x, use_reentrant=False, context_fn=keep_max).sum().backward()
    return x.grad.tolist()


assert gradient(hooked=False) == [8, 36], "wrong even without the hook"
expected, actual = [8, 36], gradient(hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
