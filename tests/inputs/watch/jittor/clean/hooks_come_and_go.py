import jittor as jt
from jittor import nn


class Triple(nn.Module):
    def execute(self, x):
        return x * 3


model = Triple()
x = jt.array([1.0, 2.0])
seen = []
for factor in (2, 3):
    model.register_forward_hook(lambda m, a, out, factor=factor: out * factor)  # CALLS 2
    print(model(x))
model.remove_forward_hook()
model.execute(x)
model.register_pre_forward_hook(lambda m, a: seen.append("pre"))  # CALLS 1
model.register_backward_hook(lambda m, grad_input, grad_output: seen.append("backward"))  # CALLS 1
hidden = model(x)
hidden.register_hook(lambda grad: grad * 2)  # CALLS 1
print(jt.grad(hidden.sum(), x), seen)
