# kind: bypassed
import torch
from torch import nn

nn.modules.module.register_module_forward_hook(lambda m, a, out: None)  # FAULT CALLS 1


class Later(nn.Module):
    def forward(self, x):
        return x


model = Later()
model(torch.ones(1))
model.forward(torch.ones(1))  # AT
