"""MultiheadAttention reads the weights of out_proj and never calls it, so hooks on out_proj do not fire."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch

attention, calls = torch.nn.MultiheadAttention(2, 1), []
hooked = attention if "--workaround" in sys.argv else attention.out_proj
hooked.register_forward_hook(lambda *args: calls.append(1))
x = torch.ones(1, 1, 2)
attention(x, x, x)[0].sum().backward()
assert attention.out_proj.weight.grad is not None, "out_proj takes no part in the result"
expected, actual = 1, len(calls)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
