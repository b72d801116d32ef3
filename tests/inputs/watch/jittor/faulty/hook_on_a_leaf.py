# kind: never-ran
import jittor as jt
from jittor import nn


class Triple(nn.Module):
    def execute(self, x):
        return x * 3


model = Triple()
x = jt.array([1.0, 2.0])
x.register_hook(lambda grad: grad * 2)  # FAULT
print(jt.grad(model(x).sum(), x))
