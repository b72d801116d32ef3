# kind: never-ran
import paddle
from paddle import nn

paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])
model.register_forward_post_hook(lambda m, a, out: out * 0)  # FAULT CALLS 1
paddle.jit.to_static(model, full_graph=True)
model(x)
print(float(model.forward(x).sum()))  # AT
