# kind: never-ran
import mindspore as ms
from mindspore import nn, ops


def double(cell, args, output):
    return output * 2


model = nn.SequentialCell(nn.Dense(4, 8, weight_init="ones", bias_init="zeros"), nn.ReLU())
x = ops.ones((3, 4))
model[1].register_forward_hook(double)  # FAULT
print(ms.jit(model)(x).sum(), model(x).sum())
