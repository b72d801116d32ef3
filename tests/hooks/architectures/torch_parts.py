"""What the architectures take from torch."""

import torch
from torch import nn

from architectures import forms
from architectures.networks import WIDTH

LAYERS = {
    "attention": (nn.MultiheadAttention, (WIDTH, 2), {"batch_first": True}),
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
    "lstm": (nn.LSTM, (WIDTH, WIDTH), {"batch_first": True}),
    "pool": (nn.AvgPool2d, (3, 1, 1), {}),
    "relu": (nn.ReLU, (), {}),
    "softmax": (nn.Softmax, (-1,), {}),
    "tanh": (nn.Tanh, (), {}),
}
DTYPES = {"narrow": "bfloat16", "wide": "float64"}
ONE_HOOK_OF_A_KIND = False
FORMS = forms.FORMS
List = nn.ModuleList
Dict = nn.ModuleDict


def is_known_to_differ(kind, name, mode):
    return False


def add(x, constant):
    return x + constant


def multiply(x, constant):
    return x * constant


def concatenate(first, second):
    return torch.cat([first, second], 1)


def attend(query, memory):
    return (query @ memory.transpose(1, 2)).softmax(-1) @ memory


def cast(tensor, dtype):
    return tensor.to(getattr(torch, dtype))


def leaf(tensor):
    return tensor.requires_grad_()


def convert(net, dtype, device):
    net.to(device, getattr(torch, dtype))


def named_modules(net):
    return net.named_modules()


def own_weights(module):
    return list(module.parameters(recurse=False))


class _ChangedGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, change):
        ctx.change = change
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return ctx.change(grad), None


def with_gradient(x, change):
    return _ChangedGradient.apply(x, change)
