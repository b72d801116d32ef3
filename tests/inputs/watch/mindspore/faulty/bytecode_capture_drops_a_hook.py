# kind: never-ran
import mindspore as ms
from mindspore import nn, ops


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.relu = nn.ReLU()

    def construct(self, x):
        return self.relu(x * 3) + 1


def double(cell, args, output):
    return output * 2


model = Net()
x = ops.ones(2)
model.relu.register_forward_hook(double)  # FAULT
print(ms.jit(model, capture_mode="bytecode")(x).sum(), model(x).sum())
