"""An exception in an unpack hook leaves gradient recording switched off."""

import contextlib
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def fail(packed):
    raise KeyError


def records_after_backward(unpack):
    x = paddle.to_tensor([1.0], stop_gradient=False)
    with paddle.autograd.saved_tensors_hooks(lambda tensor: tensor, unpack):
        output = x * x
    guard = paddle.enable_grad() if "--workaround" in sys.argv else contextlib.nullcontext()
    with contextlib.suppress(Exception), guard:
        output.backward()
    assert (x.grad is None) == (unpack is fail), "the pass did not end as the hook did"
    return not (x * 3).stop_gradient


assert records_after_backward(lambda packed: packed), "off even without an error"
expected, actual = True, records_after_backward(fail)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
