"""register_forward_hook does nothing on a cell that has a bprop."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Triple(ms.nn.Cell):
    def construct(self, x):
        return x * 3


class TripleWithBprop(Triple):
    def bprop(self, x, output, grad):
        return (grad * 3,)


def hooked_output(cell):
    if "--workaround" in sys.argv:
        cell = ms.nn.SequentialCell([cell])
    assert cell(ms.Tensor([1.0])).item() == 3, "wrong even without the hook"
    cell.register_forward_hook(lambda cell, args, output: output * 10)
    return cell(ms.Tensor([1.0])).item()


assert hooked_output(Triple()) == 30, "wrong even without a bprop"
expected, actual = 30, hooked_output(TripleWithBprop())
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
