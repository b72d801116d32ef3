# kind: piled-up
import torch
from torch import nn

layer = nn.Linear(4, 4)
for _ in range(3):
    layer.register_forward_hook(lambda m, a, out: out + 1)  # FAULT CALLS 6
    layer.weight.register_hook(lambda grad: grad / 2)  # FAULT CALLS 6
    layer(torch.ones(4)).sum().backward()
