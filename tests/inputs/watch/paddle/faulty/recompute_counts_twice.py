# kind: ran-twice
import paddle
from paddle import nn
from paddle.distributed.fleet.utils import recompute

paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])
stats = {"rows": 0}


def count_rows(layer, args, output):
    stats["rows"] += output.shape[0]


model[0].register_forward_post_hook(count_rows)  # FAULT
x.stop_gradient = False
recompute(model, x).sum().backward()
print(stats)
