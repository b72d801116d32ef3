"""If the model raises, paddle.flops leaves its hooks on, and the next call counts each operation twice."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import copy

import paddle

model = paddle.nn.Sequential(paddle.nn.Linear(4, 2))
expected = paddle.flops(model, [1, 4])
assert paddle.flops(model, [1, 4]) == expected, "wrong even without the error"
try:
    paddle.flops(copy.deepcopy(model) if "--workaround" in sys.argv else model, [1, 5])
except ValueError:
    actual = paddle.flops(model, [1, 4])
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
