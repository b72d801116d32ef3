import mindspore as ms
from mindspore import nn, ops


class Loud(nn.Cell):
    def construct(self, x):
        y = x * 3
        print("break", end=" ")
        return y + 1


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.loud = Loud()

    def construct(self, x):
        return self.loud(x * 2) + 1


def double(cell, args, output):
    return output * 2


model = Net()
model.loud.register_forward_hook(double)
fast = ms.jit(model, capture_mode="bytecode")
print([ms.grad(fast)(ops.ones(2)) for _ in range(2)])
for function in (Net.construct, Loud.construct, double):
    record = ms._c_expression.get_code_extra(function)
    print(record and (record["compile_count_"], record["break_count_"]))
