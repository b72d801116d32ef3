# kind: ran-twice
from mindspore import nn, ops

model = nn.SequentialCell(nn.Dense(4, 8, weight_init="ones", bias_init="zeros"), nn.ReLU())
x = ops.ones((3, 4))


def steered(strength):
    model[1].register_forward_hook(lambda m, a, out: out + strength)  # FAULT
    return float(model(x).sum())


print([steered(strength) for strength in (0.5, 1.0, 0.0)])
