import torch
from torch import nn


class Broken(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        x = self.first(x)
        torch._dynamo.graph_break()
        return self.second(x)


class Child(nn.Linear):
    def forward(self, x):
        return super().forward(x).relu()


torch.manual_seed(0)
x = torch.ones(2, 4, requires_grad=True)
model = nn.Sequential(Child(4, 4), Broken())
model.register_forward_hook(lambda m, a, out: out + 1)  # CALLS 3
handle = model[0].register_forward_hook(lambda m, a, out: out * 2)  # CALLS 2
model[1].register_forward_pre_hook(lambda m, a: a[0] + 1)  # CALLS 3
model[1].first.register_forward_hook(lambda m, a, out: out * 3)  # CALLS 3
model[1].second.register_full_backward_hook(lambda m, gin, gout: None)  # CALLS 3
fast = torch.compile(model, backend="eager")
fast(x).sum().backward()
model[1].first.register_forward_hook(lambda m, a, out: out - 1)  # CALLS 2
fast(x).sum().backward()
handle.remove()
fast(x).sum().backward()

late = nn.Sequential(Child(4, 4))
run = torch.compile(lambda x: late(x), backend="eager", fullgraph=True)
run(x)
late[0].register_forward_hook(lambda m, a, out: out * 0)  # CALLS 2
late(x)
torch.compiler.reset()
counters = torch._dynamo.utils.counters
print(run(x).sum().item(), x.grad.tolist(), dict(counters["stats"]), sum(counters["graph_break"].values()))
