# kind: ran-twice
import mindspore as ms
from mindspore import nn, ops

model = nn.SequentialCell(nn.Dense(4, 8, weight_init="ones", bias_init="zeros"), nn.ReLU())
x = ops.ones((3, 4))
stats = {"rows": 0}


def count_rows(cell, args, output):
    stats["rows"] += output.shape[0]


model[0].register_forward_hook(count_rows)  # FAULT
model.recompute()
ms.grad(model)(x)
print(stats)
