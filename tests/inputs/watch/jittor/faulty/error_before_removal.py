# kind: left-behind
import jittor as jt
from jittor import nn


class Triple(nn.Module):
    def execute(self, x):
        return x * 3


model = Triple()
x = jt.array([1.0, 2.0])


def doubled(index):
    model.register_forward_hook(lambda m, a, out: out * 2)  # FAULT
    result = [model(x)][index]
    model.remove_forward_hook()
    return result


try:
    doubled(1)
except IndexError:
    pass
print(model(x))
