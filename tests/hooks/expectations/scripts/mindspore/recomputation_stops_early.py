"""Non-reentrant recomputation stops once it has all saved tensors, before the last cell's forward hook."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Square(ms.nn.Cell):
    def construct(self, x):
        return x * x


part, calls = ms.nn.SequentialCell([Square()]), []
part[0].register_forward_pre_hook(lambda cell, args: calls.append("pre"))
part[0].register_forward_hook(lambda cell, args, output: calls.append("post"))
options = {"early_stop": False} if "--workaround" in sys.argv else {}
part.recompute(use_reentrant=False, **options)
assert ms.grad(lambda x: part(x) * 2)(ms.Tensor([3.0])).item() == 12, "the gradient is wrong"
assert calls.count("pre") == 2, "nothing was recomputed"
expected, actual = ["pre", "post", "pre", "post"], calls
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
