"""Tensor parallelism replaces a layer's weight with a new parameter, which has no hooks."""

import os
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
mesh = torch.distributed.init_device_mesh("cpu", (1,))


def gradient(hook_when):
    layer = torch.nn.Linear(1, 1, bias=False)
    if hook_when == "before":
        layer.weight.register_hook(lambda grad: grad * 10)
    parallelize_module(layer, mesh, ColwiseParallel())
    if hook_when == "after":
        layer.weight.register_hook(lambda grad: grad * 10)
    layer(torch.ones(1, 1)).sum().backward()
    return layer.weight.grad.full_tensor().item()


assert gradient("never") == 1, "wrong even without the hook"
expected, actual = 10, gradient("after" if "--workaround" in sys.argv else "before")
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
