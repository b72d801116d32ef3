# kind: bypassed
import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(4, 4)

    def forward(self, x):
        return self.inner(x).relu()


x = torch.ones(2, 4)
first, second = Block(), Block()
second.inner.register_forward_pre_hook(lambda m, a: a[0] * 0)  # FAULT CALLS 0
torch.compile(first, backend="eager")(x)
torch.compile(second, backend="eager")(x)  # AT

captured = nn.Linear(4, 4)


@torch.compile(backend="eager")
def with_a_break(x):
    x = x + 1
    torch._dynamo.graph_break()
    return captured(x)


with_a_break(x)
captured.register_full_backward_hook(lambda m, gin, gout: None)  # FAULT CALLS 0
with_a_break(x).sum().backward()  # AT

early = nn.Linear(4, 4)
early.register_forward_hook(lambda m, a, out: out * 2)  # FAULT CALLS 0
torch.compile(lambda x: early.forward(x), backend="eager")(x)  # AT
