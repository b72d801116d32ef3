# kind: never-ran
from mindspore import nn, ops

model = nn.SequentialCell(nn.Dense(4, 8, weight_init="ones", bias_init="zeros"), nn.ReLU())
x = ops.ones((3, 4))
features = []
model.register_forward_hook(lambda m, a, out: features.append(out))  # FAULT
model.construct(x)
print(len(features))
