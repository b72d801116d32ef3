"""A compiled graph gives hooks construct's parameters as inputs, so *args is nested and keywords are included."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Variadic(ms.nn.Cell):
    def construct(self, *args):
        return args[0] + args[1]


class Named(ms.nn.Cell):
    def construct(self, x, y):
        return x + y


def count_inputs(cell, args, output):
    return output * 0 + len(args)


def model(x):
    return cell(x, x * 2)


cell, x = Named() if "--workaround" in sys.argv else Variadic(), ms.Tensor([1.0])
cell.register_forward_hook(count_inputs)
assert model(x).item() == 2, "wrong even without jit"
expected, actual = 2, ms.jit(model)(x).item()
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
