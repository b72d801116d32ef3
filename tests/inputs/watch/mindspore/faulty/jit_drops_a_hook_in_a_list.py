# kind: never-ran
import mindspore as ms
from mindspore import nn, ops


class Stack(nn.Cell):
    def __init__(self):
        super().__init__()
        self.blocks = nn.CellList([nn.Dense(4, 4, weight_init="ones", bias_init="zeros") for _ in range(2)])

    def construct(self, x):
        for block in self.blocks:
            x = block(x)
        return x


def double(cell, args, output):
    return output * 2


model = Stack()
x = ops.ones((3, 4))
model.blocks[1].register_forward_hook(double)  # FAULT
print(ms.jit(model)(x).sum(), model(x).sum())
