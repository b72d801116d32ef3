import mindspore as ms
from mindspore import nn, ops


class Scale(nn.Cell):
    def __init__(self):
        super().__init__()
        self.factor = 3

    def construct(self, x):
        return x * self.factor

    def halve(self, x):
        return x / 2


@ms.jit
def fast(x):
    return called(read.halve(x)) * read.factor


def double(cell, args, output):
    return output * 2


called, read = Scale(), Scale()
fast(ops.ones(2))
read.register_forward_hook(double)  # CALLS 1
print(fast(ops.ones(2)), read(ops.ones(2)))
called.register_forward_hook(double)
print(fast(ops.ones(3)))  # a new shape gets a new graph
