# kind: never-ran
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
fast = ms.jit(model)
before = fast(x)
model.relu.register_forward_hook(double)  # FAULT
print((fast(x) - before).sum())
