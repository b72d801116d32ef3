# kind: never-ran
import jittor as jt
from jittor import nn


class Triple(nn.Module):
    def execute(self, x):
        return x * 3


model = Triple()
x = jt.array([1.0, 2.0])
features = []
model.register_forward_hook(lambda m, a, out: features.append(out))  # FAULT
model.register_forward_hook(lambda m, a, out: out * 2)
print(model(x), len(features))
