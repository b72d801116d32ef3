"""Cell.recompute repeats only construct, so the cell's own forward hooks do not run in the recomputation."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Square(ms.nn.Cell):
    def construct(self, x):
        calls.append("construct")
        return x * x


cell, calls = Square(), []
cell.register_forward_pre_hook(lambda cell, args: calls.append("hook"))
part = ms.nn.SequentialCell([cell]) if "--workaround" in sys.argv else cell
part.recompute()
assert ms.grad(lambda x: part(x) * 2)(ms.Tensor([3.0])).item() == 12, "the gradient is wrong"
assert calls.count("construct") == 2, "nothing was recomputed"
expected, actual = ["hook", "construct", "hook", "construct"], calls
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
