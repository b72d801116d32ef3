"""fully_shard gathers a weight again in a hook on its module's output, so a loss that avoids that output finds none."""

import os
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch
from torch.distributed.fsdp import fully_shard

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
mesh = torch.distributed.init_device_mesh("cpu", (1,))


class Keeping(torch.nn.Linear):
    def forward(self, x):
        self.kept = super().forward(x)
        return self.kept * 2


def outcome(shard):
    block = shard(Keeping(2, 2))
    output = shard(torch.nn.Sequential(block))(torch.ones(1, 2, requires_grad=True))
    loss = block.kept.sum() + (0 * output.sum() if "--workaround" in sys.argv else 0)
    try:
        loss.backward()
    except RuntimeError as error:
        return str(error)
    return "no error"


assert outcome(lambda module: module) == "no error", "wrong even without sharding"
expected, actual = "no error", outcome(lambda module: fully_shard(module, mesh=mesh))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
