import paddle
from paddle import nn
from paddle.distributed.fleet.utils import recompute

paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])
model[0].register_forward_post_hook(lambda m, a, out: out * 2)
model[2].register_forward_pre_hook(lambda m, a: a[0] + 1)
x.stop_gradient = False
for reentrant in (True, False):
    recompute(model, x, use_reentrant=reentrant).sum().backward()
print(float(model[0].weight.grad.sum()))
