"""While gradients are recorded, a view does not follow an in-place change to its base, with or without hooks."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def model(x):
    base = x * 1.0
    view = base.view((2, 2))
    base[:2] *= 3.0
    if "--workaround" in sys.argv:
        view = base.view((2, 2))
    assert base.asnumpy().tolist() == [3, 3, 1, 1], "the base itself is wrong"
    return view


output, gradient = ms.value_and_grad(model)(ms.Tensor([1.0, 1.0, 1.0, 1.0]))
expected, actual = [[3, 3], [1, 1]], output.asnumpy().tolist()
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
