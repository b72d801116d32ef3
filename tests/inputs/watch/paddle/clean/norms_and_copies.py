import copy

import paddle
from paddle import nn

paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])
nn.utils.weight_norm(model[0])
nn.utils.spectral_norm(model[2])
for _ in range(3):
    model(x).sum().backward()
nn.utils.remove_weight_norm(model[0])
model[1].register_forward_post_hook(lambda m, a, out: out * 2)
twin = copy.deepcopy(model[1])
print(model(x).shape, float(twin(x).sum()))
