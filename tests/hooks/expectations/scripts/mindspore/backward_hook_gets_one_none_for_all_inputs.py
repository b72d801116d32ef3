"""If no input is differentiated, a backward hook gets a single None, however many inputs the cell has."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class WeightedSum(ms.nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = ms.Parameter(ms.Tensor([3.0]))

    def construct(self, x, z):
        return (x + z) * self.weight


def entries(positions):
    net, lengths = WeightedSum(), []
    net.register_backward_hook(lambda cell, grad_input, grad_output: lengths.append(len(grad_input)))
    ms.grad(net, positions, [net.weight])(ms.Tensor([1.0]), ms.Tensor([2.0]))
    return lengths


assert entries(positions=(0, 1)) == [2], "wrong even if the inputs are differentiated"
expected, actual = [2], entries(positions=None)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
