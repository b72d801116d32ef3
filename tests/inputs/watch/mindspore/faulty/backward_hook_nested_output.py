# kind: never-ran
import mindspore as ms
from mindspore import nn, ops


class Pyramid(nn.Cell):
    def construct(self, x):
        return {"fine": x * 2, "coarse": x.mean(1)}


model = Pyramid()
seen = []
model.register_backward_pre_hook(lambda m, grad_output: seen.append(grad_output))  # FAULT
print(ms.grad(lambda x: model(x)["fine"].sum())(ops.ones((1, 2))), seen)
