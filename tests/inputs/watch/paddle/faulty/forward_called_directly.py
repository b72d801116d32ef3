# kind: never-ran
import paddle
from paddle import nn

paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])
features = []
model[0].register_forward_post_hook(lambda m, a, out: features.append(out))  # FAULT
model[0].forward(x)
print(len(features))
