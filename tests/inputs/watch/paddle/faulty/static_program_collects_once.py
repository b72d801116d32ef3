# kind: compiled-in
import paddle
from paddle import nn

paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])
features = []
model[1].register_forward_post_hook(lambda m, a, out: features.append(out))  # FAULT
paddle.jit.to_static(model, full_graph=True)
for _ in range(3):
    model(x)
print(len(features))
