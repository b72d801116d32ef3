import torch
from torch import nn
from torch._dynamo.utils import counters

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
latest = {}


def keep(module, args, output):
    latest["relu"] = output.detach()


model[0].register_forward_hook(lambda m, a, out: out * 2)
model[1].register_forward_hook(keep)
model[2].register_forward_pre_hook(lambda m, a: a[0] + 1)
model[0].weight.register_hook(lambda grad: grad * 0.5)
fast = torch.compile(model, backend="aot_eager", fullgraph=True)
for _ in range(4):
    fast(torch.randn(3, 4)).sum().backward()
value = model[0].weight.grad.sum().item() + latest["relu"].sum().item()
print(
    f"{value:.6f} graphs={counters['stats']['unique_graphs']} ops={counters['stats']['calls_captured']} breaks={len(counters['graph_break'])}"
)
