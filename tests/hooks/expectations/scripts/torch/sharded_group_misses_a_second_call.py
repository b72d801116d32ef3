"""If modules are sharded as a group and one is called a second time, the backward pass can lack their weights."""

import os
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch
from torch.distributed.fsdp import fully_shard

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
mesh = torch.distributed.init_device_mesh("cpu", (1,))


class Side(torch.nn.Linear):
    def forward(self, x, head):
        features = super().forward(x)
        self.auxiliary = head(features)
        return features


class Model(torch.nn.ModuleList):
    def forward(self, x):
        return self[2](self[1](self[0](x), self[2])) + self[1].auxiliary


model, actual = Model([torch.nn.Linear(2, 2), Side(2, 2), torch.nn.Linear(2, 2)]), "no error"
for unit in [*model, model] if "--workaround" in sys.argv else [list(model), model]:
    fully_shard(unit, mesh=mesh)
try:
    model(torch.ones(1, 2, requires_grad=True)).sum().backward()
except RuntimeError as error:
    actual = str(error)
expected = "no error"
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
