# kind: bypassed
import os

import torch
from torch import nn
from torch.distributed.fsdp import fully_shard

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
layer = fully_shard(nn.Linear(1, 1), mesh=torch.distributed.init_device_mesh("cpu", (1,)))
layer.weight.register_hook(lambda grad: grad * 10)  # FAULT CALLS 0
layer.bias.register_post_accumulate_grad_hook(lambda bias: None)
layer(torch.ones(1, 1)).sum().backward()  # AT
