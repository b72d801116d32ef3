# kind: never-ran
from mindspore import nn, ops


class Rounded(nn.Cell):
    def construct(self, x):
        return x.round()

    def bprop(self, x, out, dout):
        return (dout,)


cell = Rounded()
cell.register_forward_hook(lambda m, a, out: out * 2)  # FAULT
print(cell(ops.ones(2)))
