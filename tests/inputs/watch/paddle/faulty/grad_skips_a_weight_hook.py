# kind: never-ran
import paddle
from paddle import nn

paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])
model[0].weight.register_hook(lambda grad: grad * 0)  # FAULT
(grad,) = paddle.grad(model(x).sum(), [model[0].weight])
print(float(grad.abs().sum()))
