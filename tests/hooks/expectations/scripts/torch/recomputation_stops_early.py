"""Non-reentrant recomputation stops once it has all saved tensors, before the last module's forward hook."""

import contextlib
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop

layer, calls = torch.nn.ReLU(), []
layer.register_forward_pre_hook(lambda *args: calls.append("pre"))
layer.register_forward_hook(lambda *args: calls.append("post"))
x = torch.ones(1, requires_grad=True)
with set_checkpoint_early_stop(False) if "--workaround" in sys.argv else contextlib.nullcontext():
    checkpoint(layer, x, use_reentrant=False).backward()
assert x.grad.item() == 1, "the gradient is wrong"
assert calls.count("pre") == 2, "nothing was recomputed"
expected, actual = ["pre", "post", "pre", "post"], calls
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
