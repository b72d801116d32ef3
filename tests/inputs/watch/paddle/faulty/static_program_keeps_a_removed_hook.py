# kind: left-behind
import paddle
from paddle import nn

paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])
handle = model[1].register_forward_post_hook(lambda m, a, out: out * 0)  # FAULT
paddle.jit.to_static(model, full_graph=True)
model(x)
handle.remove()
print(float(model(x).sum()))  # AT
