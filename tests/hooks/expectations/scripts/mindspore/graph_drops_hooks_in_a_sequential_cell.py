"""Graph compilation drops the hooks of the members of a SequentialCell."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Holder(ms.nn.Cell):
    def __init__(self, member):
        super().__init__()
        self.member = member

    def construct(self, x):
        return self.member(x)


def tenfold(cell, args, output):
    return output * 10


def model(x):
    return container(x) * 2


member, x = ms.nn.ReLU(), ms.Tensor([1.0])
member.register_forward_hook(tenfold)
container = Holder(member) if "--workaround" in sys.argv else ms.nn.SequentialCell([member])
assert model(x).item() == 20, "wrong even without jit"
expected, actual = 20, ms.jit(model)(x).item()
assert actual in {2, 20}, "neither the hooked result nor the one without the hook"
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
