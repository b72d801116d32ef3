# kind: never-ran
import jittor as jt
from jittor import nn


class Triple(nn.Module):
    def execute(self, x):
        return x * 3


model = Triple()
x = jt.array([1.0, 2.0])
model.register_forward_hook(lambda m, a, out: out * 2)  # FAULT
print(model.execute(x))
