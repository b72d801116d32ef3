# kind: left-behind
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
handle = model.relu.register_forward_hook(double)  # FAULT
fast = ms.jit(model)
fast(ops.ones(2))
handle.remove()
print(fast(ops.ones(2)))  # AT
