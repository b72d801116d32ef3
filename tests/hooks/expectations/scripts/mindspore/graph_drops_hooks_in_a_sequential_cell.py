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


def output(hooked, prepare):
    member = ms.nn.ReLU()
    if hooked:
        member.register_forward_hook(tenfold)
    container = Holder(member) if "--workaround" in sys.argv else ms.nn.SequentialCell([member])
    return prepare(lambda x: container(x))(ms.Tensor([1.0])).item()


assert output(hooked=False, prepare=ms.jit) == 1, "wrong even without the hook"
assert output(hooked=True, prepare=lambda function: function) == 10, "wrong even without jit"
expected, actual = 10, output(hooked=True, prepare=ms.jit)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
