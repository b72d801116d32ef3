"""Any tensor can be hooked without an error, since grad() chooses later what is differentiated."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms

constant = ms.Tensor([1.0])
expected = "refused"
try:
    constant.register_hook(lambda grad: grad)
    actual = "accepted"
except RuntimeError:
    actual = "refused"
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
