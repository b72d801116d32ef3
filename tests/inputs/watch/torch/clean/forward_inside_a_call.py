import functools

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


class Child(nn.Linear):
    def forward(self, x, depth=1):
        if depth:
            return self.forward(x, depth - 1)
        return checkpoint(super().forward, x, use_reentrant=False)


class Decorated(nn.Module):
    @torch.no_grad()
    def forward(self, x):
        return x + 1

    @torch.no_grad()
    def describe(self):
        return "not forward"


class RunsItsOwnHooks(nn.Linear):
    def __call__(self, x):
        y = self.forward(x)
        for hook in self._forward_hooks.values():
            hook(self, (x,), y)
        return y


class Recomputed(nn.Linear):
    def __call__(self, x):
        return checkpoint(super().__call__, x, use_reentrant=True)


def patched(module, x):
    return module.unpatched(x)


torch.manual_seed(0)
x = torch.ones(2, 4, requires_grad=True)
wrapped, sibling = nn.Linear(4, 4), nn.Linear(4, 4)
wrapped.unpatched = wrapped.forward
wrapped.forward = functools.partial(patched, wrapped)
model = nn.Sequential(Child(4, 4), RunsItsOwnHooks(4, 4), Recomputed(4, 4), wrapped)
handles = [layer.register_forward_hook(lambda m, a, out: out * 2) for layer in model]
wrapped.register_forward_hook(lambda m, a, out: m.forward(out))  # CALLS 1
model(x).sum().backward()
sibling.forward(x)
for handle in handles:
    handle.remove()
model[0].forward(x)

decorated = Decorated()
decorated.register_forward_hook(lambda m, a, out: None)  # CALLS 1
decorated(x)
sibling.register_full_backward_hook(lambda m, gin, gout: None)  # CALLS 0
sibling.forward(x)

traced = nn.Sequential(nn.Linear(4, 4))
traced.register_forward_hook(lambda m, a, out: out + 1)
torch.fx.symbolic_trace(traced)
print(decorated.describe(), x.grad.tolist())
