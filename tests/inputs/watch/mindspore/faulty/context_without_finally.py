# kind: left-behind
from contextlib import contextmanager

from mindspore import nn, ops


@contextmanager
def ablated(cell):
    handle = cell.register_forward_hook(lambda m, a, out: out * 0)  # FAULT
    yield
    handle.remove()


model = nn.SequentialCell(nn.Dense(4, 8, weight_init="ones", bias_init="zeros"), nn.ReLU())
x = ops.ones((3, 4))
try:
    with ablated(model[1]):
        model(x)[5]
except IndexError:
    pass
print(model(x).sum())
