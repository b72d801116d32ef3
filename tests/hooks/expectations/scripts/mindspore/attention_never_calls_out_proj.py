"""MultiheadAttention reads the weights of out_proj and never calls it, so hooks on out_proj do not fire."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms

attention, calls = ms.nn.MultiheadAttention(2, 1), []
hooked = attention if "--workaround" in sys.argv else attention.out_proj
hooked.register_forward_hook(lambda cell, args, output: calls.append(1))
attention.out_proj.weight.set_data(ms.ops.zeros((2, 2)))
attention.out_proj.bias.set_data(ms.Tensor([7.0, 7.0]))
x = ms.ops.ones((1, 1, 2))
assert attention(x, x, x)[0].sum().item() == 14, "out_proj takes no part in the result"
expected, actual = 1, len(calls)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
