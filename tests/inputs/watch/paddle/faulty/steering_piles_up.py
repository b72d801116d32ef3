# kind: ran-twice
import paddle
from paddle import nn

paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])


def steered(strength):
    model[1].register_forward_post_hook(lambda m, a, out: out + strength)  # FAULT
    return float(model(x).sum())


print([steered(strength) for strength in (0.5, 1.0, 0.0)])
