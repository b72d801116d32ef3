import copy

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
twin = copy.deepcopy(model)
seen = []
model.last.register_backward_hook(lambda m, grad_input, grad_output: seen.append("last"))
model.first.register_backward_pre_hook(lambda m, grad_output: seen.append("first"))
handle = model.first.weight.register_hook(lambda grad: grad * 0.5)
model(x)
for _ in range(2):
    print(ms.grad(model, None, model.trainable_params())(x)[0].sum())
    handle.remove()
print(seen, twin(x).sum(), sorted(vars(twin)))
