# kind: unpaired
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
scopes = []


def enter(cell, args):
    scopes.append(type(cell).__name__)


def leave(cell, args, output):
    scopes.pop()


for cell in model.cells():
    cell.register_forward_pre_hook(enter)
    cell.register_forward_hook(leave)  # FAULT
model.recompute(use_reentrant=False)
ms.grad(model, None, model.trainable_params())(x)
print(scopes)
