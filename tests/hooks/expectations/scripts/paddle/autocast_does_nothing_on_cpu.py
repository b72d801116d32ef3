"""Automatic casting to bfloat16 does nothing on the CPU, with or without hooks."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle

paddle.set_device("cpu")
layer, x = paddle.nn.Linear(2, 2), paddle.ones([1, 2])
assert layer(x).dtype == paddle.float32, "wrong even without automatic casting"
with paddle.amp.auto_cast(dtype="bfloat16"):
    output = layer(x)
expected, actual = paddle.bfloat16, output.dtype
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
