"""From NumPy 2.4 on, int() refuses a tensor of shape [1], and so paddle.flops raises. No hook is involved."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle

assert int(paddle.to_tensor(3)) == 3, "wrong even without the dimension"
try:
    actual = int(paddle.to_tensor([3]))
except TypeError as error:
    actual = repr(error)
expected = 3
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
