import mindspore as ms
from mindspore import nn, ops


class Stack(nn.Cell):
    def __init__(self):
        super().__init__()
        self.blocks = nn.CellList([nn.Dense(4, 4, weight_init="ones", bias_init="zeros") for _ in range(2)])

    def construct(self, x):
        return self.blocks[1](x)


def double(cell, args, output):
    return output * 2


model = Stack()
model.blocks[0].register_forward_hook(double)
x = ops.ones((3, 4))
print(model(x).sum(), ms.jit(model)(x).sum())
