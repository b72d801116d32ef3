# kind: never-ran
import jittor as jt
from jittor import nn


class Scale(nn.Module):
    def __init__(self):
        self.weight = jt.array([3.0, 3.0])

    def execute(self, x):
        return x * self.weight


model = Scale()
model.register_backward_hook(lambda m, grad_input, grad_output: print("ran"))  # FAULT
jt.grad(model(jt.array([1.0, 2.0])).sum(), model.weight)  # AT
