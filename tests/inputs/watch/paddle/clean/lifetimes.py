import gc
import weakref

import paddle
from paddle import nn

layer = nn.Linear(4, 4)
layer.register_forward_post_hook(lambda m, a, out: out * 2)
hidden = layer(paddle.ones([3, 4]))
hidden.register_hook(lambda grad: grad * 2)
(hidden * 3).sum().backward()
references = [weakref.ref(layer), weakref.ref(hidden)]
del layer, hidden
gc.collect()
print([reference() is None for reference in references])
