# kind: used-without-call
from mindspore import nn, ops

attention = nn.MultiheadAttention(4, 2)
attention.register_forward_hook(lambda m, a, out: None)  # CALLS 1
attention.out_proj.register_forward_hook(lambda m, a, out: out * 0)  # FAULT
x = ops.ones((2, 1, 4))
attention(x, x, x)
