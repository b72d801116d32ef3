"""What the architectures take from MindSpore."""

import re

import mindspore as ms
from mindspore import nn, ops

from architectures import forms
from architectures.networks import WIDTH
from hookmatrix_cell.protocol.modes import EAGER

LAYERS = {
    "attention": (nn.MultiheadAttention, (WIDTH, 2), {"batch_first": True}),
    "batch_norm": (nn.BatchNorm2d, (WIDTH,), {}),
    "convolution": (nn.Conv2d, (WIDTH, WIDTH, 3), {}),
    "dropout": (nn.Dropout, (), {"p": 0.0}),
    "embedding": (nn.Embedding, (WIDTH, WIDTH), {}),
    "gelu": (nn.GELU, (), {}),
    "group_norm": (nn.GroupNorm, (2, WIDTH), {}),
    "gru_cell": (nn.GRUCell, (WIDTH, WIDTH), {}),
    "identity": (nn.Identity, (), {}),
    "layer_norm": (nn.LayerNorm, ([WIDTH],), {}),
    "linear": (nn.Dense, (WIDTH, WIDTH), {}),
    "lstm": (nn.LSTM, (WIDTH, WIDTH), {"batch_first": True}),
    "pool": (nn.AvgPool2d, (3, 1, "same"), {}),
    "relu": (nn.ReLU, (), {}),
    "softmax": (nn.Softmax, (-1,), {}),
    "tanh": (nn.Tanh, (), {}),
}
DTYPES = {"narrow": "float16", "wide": "float64"}
ONE_HOOK_OF_A_KIND = False
# A graph cannot compile a partial as a pre-hook, and before 2.8 a hook must be a function. Other cases show both.
FORMS = (forms.as_closure, forms.as_lambda, forms.as_bound_method, forms.CallableObject)
if ms.__version__.startswith("2.7."):
    FORMS = (forms.as_closure, forms.as_lambda, forms.as_bound_method)
List = nn.CellList
Dict = nn.CellDict


def is_known_to_differ(kind, name, mode):
    if mode == EAGER:
        return False
    is_in_a_container = re.search(r"(\.\d|members\.\w+)$", name) is not None
    is_called_twice = name == "cell"
    has_only_keywords = name == "mixture.balance"
    is_dropped_by_export = mode == "mindir" and name == "network"
    return is_in_a_container or is_called_twice or has_only_keywords or is_dropped_by_export


def add(x, constant):
    return x + constant


def multiply(x, constant):
    return x * constant


def concatenate(first, second):
    return ops.cat([first, second], 1)


def attend(query, memory):
    return ops.bmm(ops.softmax(ops.bmm(query, memory.swapaxes(1, 2))), memory)


def cast(tensor, dtype):
    return tensor.astype(getattr(ms, dtype))


def leaf(tensor):
    return tensor


def convert(net, dtype, device):
    for weight in net.get_parameters():
        weight.set_dtype(getattr(ms, dtype))


def named_modules(net):
    return net.cells_and_names()


def own_weights(module):
    return list(module.get_parameters(expand=False))


class _ChangedGradient(nn.Cell):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def construct(self, x):
        return x * 1

    def bprop(self, x, output, grad):
        return (self.change(grad),)


def with_gradient(x, change):
    return _ChangedGradient(change)(x)
