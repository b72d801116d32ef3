import os

import paddle
from paddle import nn
from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache

os.environ["MIN_GRAPH_SIZE"] = "0"
seen = []


def keep(layer, args, output):
    seen.append(float(output.sum()))


paddle.seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
x = paddle.ones([3, 4])
model[0].register_forward_post_hook(lambda m, a, out: out * 2)  # CALLS 3
model[0].weight.register_hook(lambda grad: grad * 0.5)  # CALLS 3
paddle.jit.to_static(model, full_graph=False)
model(x).sum().backward()
model[1].register_forward_post_hook(keep)  # CALLS 2
for _ in range(2):
    model(x).sum().backward()
cache = OpcodeExecutorCache()
print(seen, float(model[0].weight.grad.sum()), cache.translate_count, sorted(code.co_name for code in cache.cache))
