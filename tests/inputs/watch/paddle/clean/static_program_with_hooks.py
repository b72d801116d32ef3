import paddle
from paddle import nn

paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])
model[0].register_forward_post_hook(lambda m, a, out: out * 2)
model[2].register_forward_pre_hook(lambda m, a: a[0] + 1)
paddle.jit.to_static(model, full_graph=True)
model(x)
seen = []
model.register_forward_post_hook(lambda m, a, out: seen.append(float(out.sum())))
model[0].weight.register_hook(lambda grad: grad * 0.5)
for _ in range(2):
    model(x).sum().backward()
print(seen, float(model[0].weight.grad.sum()), model.forward.get_traced_count())
