"""What the architectures take from Jittor."""

from collections import OrderedDict

import jittor as jt
from jittor import attention, nn

from architectures import forms
from architectures.networks import WIDTH
from hookmatrix_cell.crossing.reference import Point


class LSTM(nn.LSTM):
    """Jittor's own gives its output with the time first, even with batch_first."""

    def execute(self, x):
        output, state = super().execute(x)
        return output.permute(1, 0, 2), state


LAYERS = {
    "attention": (attention.MultiheadAttention, (WIDTH, 2), {"batch_first": True}),
    "batch_norm": (nn.BatchNorm2d, (WIDTH,), {}),
    "convolution": (nn.Conv2d, (WIDTH, WIDTH, 3), {"padding": 1}),
    "dropout": (nn.Dropout, (0.0,), {}),
    "embedding": (nn.Embedding, (WIDTH, WIDTH), {}),
    "gelu": (nn.GELU, (), {}),
    "group_norm": (nn.GroupNorm, (2, WIDTH), {}),
    "gru_cell": (nn.GRUCell, (WIDTH, WIDTH), {}),
    "identity": (nn.Identity, (), {}),
    "layer_norm": (nn.LayerNorm, (WIDTH,), {}),
    "linear": (nn.Linear, (WIDTH, WIDTH), {}),
    "lstm": (LSTM, (WIDTH, WIDTH), {"batch_first": True}),
    "pool": (nn.AvgPool2d, (3, 1, 1), {}),
    "relu": (nn.ReLU, (), {}),
    "softmax": (nn.Softmax, (-1,), {}),
    "tanh": (nn.Tanh, (), {}),
}
DTYPES = {}  # each further dtype would compile every kernel again
ONE_HOOK_OF_A_KIND = True
FORMS = forms.FORMS
List = nn.ModuleList


def Dict(modules):
    return nn.Sequential(OrderedDict(modules))


def is_known_to_differ(kind, name, mode):
    if kind.is_forward:
        return name in ("blocks.0.attention", "mixture.balance")  # a hook gets their keywords as a further argument
    return kind.point is Point.GRAD_INPUT and name == "embedding"  # its input has no gradient


def add(x, constant):
    return x + constant


def multiply(x, constant):
    return x * constant


def concatenate(first, second):
    return jt.concat([first, second], 1)


def attend(query, memory):
    return nn.softmax(query @ memory.permute(0, 2, 1), -1) @ memory


def cast(tensor, dtype):
    return tensor.cast(dtype)


def leaf(tensor):
    return tensor.start_grad()


def convert(net, dtype, device):
    return


def named_modules(net):
    return net.named_modules()


def own_weights(module):
    return module.parameters(recurse=False)


class _ChangedGradient(jt.Function):
    def execute(self, x, change):
        self.change = change
        return x * 1.0

    def grad(self, grad):
        return self.change(grad), None


def with_gradient(x, change):
    return _ChangedGradient.apply(x, change)
