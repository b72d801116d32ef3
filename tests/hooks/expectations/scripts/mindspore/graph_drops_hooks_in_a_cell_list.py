"""Graph compilation drops the hooks of the members of a CellList or a CellDict."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms

WORKAROUND = "--workaround" in sys.argv


class Model(ms.nn.Cell):
    def __init__(self, first, second):
        super().__init__()
        self.first, self.second = first, second
        self.in_list = ms.nn.CellList([first])
        self.in_dict = ms.nn.CellDict({"second": second})

    def construct(self, x):
        if WORKAROUND:
            return self.first(x) + self.second(x)
        return self.in_list[0](x) + self.in_dict["second"](x)


def tenfold(cell, args, output):
    return output * 10


def call(x):
    return model(x)


members, x = [ms.nn.ReLU(), ms.nn.ReLU()], ms.Tensor([1.0])
for member in members:
    member.register_forward_hook(tenfold)
model = Model(*members)
assert model(x).item() == 20, "wrong even without jit"
expected, actual = 20, ms.jit(call)(x).item()
assert actual in {2, 11, 20}, "neither the hooked result nor one without a hook"
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
