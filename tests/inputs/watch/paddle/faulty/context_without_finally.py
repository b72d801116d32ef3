# kind: left-behind
from contextlib import contextmanager

import paddle
from paddle import nn


@contextmanager
def ablated(layer):
    handle = layer.register_forward_post_hook(lambda m, a, out: out * 0)  # FAULT
    yield
    handle.remove()


paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])
try:
    with ablated(model[1]):
        model(paddle.ones([3, 5]))
except ValueError:
    pass
print(float(model(x).sum()))
