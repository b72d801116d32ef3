# kind: used-without-call
import torch
from torch import nn

attention = nn.MultiheadAttention(8, 2)
attention.out_proj.register_forward_hook(lambda m, a, out: out * 0)  # FAULT CALLS 0
x = torch.ones(3, 2, 8)
attention(x, x, x)

head = nn.Linear(8, 2)
head.register_forward_pre_hook(lambda m, a: None)  # FAULT CALLS 0
nn.functional.linear(x, head.weight, head.bias)

layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
nn.modules.module.register_module_forward_hook(lambda m, a, out: None)  # FAULT CALLS 1
with torch.no_grad():
    layer(x)
