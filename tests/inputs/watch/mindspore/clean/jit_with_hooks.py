import mindspore as ms
from mindspore import nn, ops


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first = nn.Dense(4, 8, weight_init="ones", bias_init="zeros")
        self.relu = nn.ReLU()
        self.last = nn.Dense(8, 2, weight_init="ones", bias_init="zeros")

    def construct(self, x):
        return self.last(self.relu(self.first(x)))


def double(cell, args, output):
    return output * 2


model = Net()
x = ops.ones((3, 4))
model.relu.register_forward_hook(double)
model.first.weight.register_hook(lambda grad: grad * 0.5)
model.construct = ms.jit(model.construct)
model(x)
seen = []
model.register_forward_hook(lambda m, a, out: seen.append(float(out.sum())))
for _ in range(2):
    grads = ms.grad(model, None, model.trainable_params())(x)
print(seen, grads[0].sum())
