import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


class HandsOn(nn.Linear):
    def forward(self, x):
        return super().forward(x), {"input": x}


class NoGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        return x * weight

    @staticmethod
    def backward(ctx, grad):
        return grad, None


torch.manual_seed(0)
x = torch.ones(2, 4, requires_grad=True)
model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
for layer in model:
    layer.register_full_backward_hook(lambda m, gin, gout: None)
for parameter in model.parameters():
    parameter.register_hook(torch.neg)
    parameter.register_hook(lambda grad: grad * 2)
    parameter.register_post_accumulate_grad_hook(lambda weight: None)
torch.autograd.grad(model(x).sum(), model[2].weight)
model(x).sum().backward(inputs=[model[2].bias])
(slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
slope.square().sum().backward()
model(x)
model[2](model[0](x).detach().requires_grad_()).sum().backward()
for reentrant in (True, False):
    checkpoint(model, x, use_reentrant=reentrant).sum().backward()

hands_on = HandsOn(4, 4)
hands_on.register_full_backward_pre_hook(lambda m, gout: None)
h = x * 2
hands_on(h)
h.sum().backward()

weight = torch.ones(4, requires_grad=True)
weight.register_post_accumulate_grad_hook(lambda weight: None)
NoGradient.apply(x, weight).sum().backward()

base = x * 2
base[0].register_hook(lambda grad: None)  # CALLS 0
base[1].mul_(2).sum().backward()
changed = x * 2
changed.register_hook(lambda grad: None)  # CALLS 1
changed.mul_(2).register_hook(lambda grad: None)  # CALLS 1
changed.sum().backward()
print(x.grad.tolist())
