"""Fusion copies a convolution with its pre-hook, and then registers that hook on the copy once more."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle
from paddle.quantization import AbsmaxQuantizer, ImperativePTQ, PTQConfig

calls = []
model = paddle.nn.Sequential(paddle.nn.Conv2D(1, 1, 1), paddle.nn.BatchNorm2D(1))
quantizer = ImperativePTQ(PTQConfig(AbsmaxQuantizer(), AbsmaxQuantizer()))
if "--workaround" not in sys.argv:
    model[0].register_forward_pre_hook(lambda layer, inputs: calls.append(1))
model = quantizer.quantize(model, fuse=True, fuse_list=[["0", "1"]])
if "--workaround" in sys.argv:
    model[0].register_forward_pre_hook(lambda layer, inputs: calls.append(1))
model(paddle.ones([1, 1, 2, 2]))
expected, actual = 1, len(calls)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
