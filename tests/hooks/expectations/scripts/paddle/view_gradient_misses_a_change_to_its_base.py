"""An in-place change to a base shows in a view's values but not in its gradient, with or without hooks."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def gradient(view_first):
    x = paddle.to_tensor([1.0, 1.0, 1.0, 1.0], stop_gradient=False)
    base = x * 1
    if view_first:
        view = base.view([2, 2])
    base[:2] *= 3
    if not view_first:
        view = base.view([2, 2])
    assert view.tolist() == [[3, 3], [1, 1]], "the view's values do not follow its base"
    view.sum().backward()
    return x.grad.tolist()


assert gradient(view_first=False) == [3, 3, 1, 1], "wrong even for a view that is taken afterwards"
expected, actual = [3, 3, 1, 1], gradient(view_first="--workaround" not in sys.argv)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
