import paddle
from paddle import nn


class Mixture(nn.Layer):
    def __init__(self):
        super().__init__()
        self.experts = nn.LayerList(nn.Linear(4, 4) for _ in range(3))

    def forward(self, x, route):
        return self.experts[route](x)


paddle.seed(0)
model = Mixture()
x = paddle.ones([3, 4])
model.experts[2].weight.register_hook(lambda grad: grad.clip(-1, 1))
paddle.grad(model(x, 0).sum(), model.parameters(), allow_unused=True)
paddle.jit.to_static(model, full_graph=True)
model(x, 0)
model.experts[1].register_forward_post_hook(lambda m, a, out: out * 2)
model.experts[2].register_forward_post_hook(lambda m, a, out: out * 2)
print([float(model(x, route).sum()) for route in (0, 1, 0, 1)])
