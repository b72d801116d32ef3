# kind: ran-twice
import paddle
from paddle import nn
from paddle.distributed.fleet.utils import recompute

paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])
sizes = []
model[0].register_forward_pre_hook(lambda m, args: sizes.append(args[0].shape[0]))  # FAULT
x.stop_gradient = False
recompute(model, x, use_reentrant=False).sum().backward()
print(sizes)
