"""A tensor hook's result is not checked, so a gradient of the wrong shape or dtype flows on."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def is_refused(result):
    def model(x):
        hidden = x * 3
        hidden.register_hook(lambda grad: result)
        return hidden.sum()

    try:
        ms.grad(model)(ms.Tensor([1.0, 1.0])).asnumpy()
    except (RuntimeError, TypeError, ValueError):
        return True
    return False


assert not is_refused(ms.Tensor([1.0, 2.0])), "fails even with a right result"
expected = [True, True]
actual = [is_refused(ms.Tensor([1.0, 2.0, 3.0])), is_refused(ms.Tensor([1.0, 2.0], ms.float16))]
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
