"""In a compiled graph, a cell that is called in two places runs each hook twice at each of them."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Twice(ms.nn.Cell):
    def __init__(self, child):
        super().__init__()
        self.child = child

    def construct(self, x):
        return self.child(x) + self.child(x * 2)


def tenfold(cell, args, output):
    return output * 10


def output(hooked, prepare):
    model = Twice(ms.nn.ReLU())
    if hooked:
        model.child.register_forward_hook(tenfold)
    return prepare(lambda x: model(x))(ms.Tensor([1.0])).item()


assert output(hooked=False, prepare=ms.jit) == 3, "wrong even without the hook"
assert output(hooked=True, prepare=lambda function: function) == 30, "wrong even without jit"
expected, actual = 30, output(hooked=True, prepare=ms.jit)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
