"""In a compiled graph, a cell that is called in two places runs each hook twice at each of them."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Twice(ms.nn.Cell):
    def __init__(self):
        super().__init__()
        self.child = ms.nn.ReLU()

    def construct(self, x):
        return self.child(x) + self.child(x * 2)


def tenfold(cell, args, output):
    return output * 10


def both(x):
    return plain(x), hooked(x)


plain, hooked, x = Twice(), Twice(), ms.Tensor([1.0])
hooked.child.register_forward_hook(tenfold)
assert hooked(x).item() == 30, "wrong even without jit"
of_plain, of_hooked = ms.jit(both)(x)
assert of_plain.item() == 3, "wrong even without the hook"
expected, actual = 30, of_hooked.item()
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
