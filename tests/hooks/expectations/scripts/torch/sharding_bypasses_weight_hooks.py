"""fully_shard computes the gradient for a gathered copy of a weight, which has none of the weight's hooks."""

import os
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch
from torch.distributed.fsdp import fully_shard

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
mesh = torch.distributed.init_device_mesh("cpu", (1,))


def scale_stored_gradient(weight):
    weight.grad *= 10


def gradient(hooked):
    layer = fully_shard(torch.nn.Linear(1, 1, bias=False), mesh=mesh)
    if hooked and "--workaround" in sys.argv:
        layer.weight.register_post_accumulate_grad_hook(scale_stored_gradient)
    elif hooked:
        layer.weight.register_hook(lambda grad: grad * 10)
    layer(torch.ones(1, 1)).sum().backward()
    return layer.weight.grad.full_tensor().item()


assert gradient(hooked=False) == 1, "wrong even without the hook"
expected, actual = 10, gradient(hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
