# kind: compiled-in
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


model = Net()
x = ops.ones((3, 4))
features = []


def keep(cell, args, output):
    features.append(output)


model.relu.register_forward_hook(keep)  # FAULT
ms.jit(model)(x)
print(len(features))
