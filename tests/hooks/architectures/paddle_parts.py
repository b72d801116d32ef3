"""What the architectures take from Paddle."""

import paddle
from paddle import nn

from architectures import forms
from architectures.networks import WIDTH

LAYERS = {
    "attention": (nn.MultiHeadAttention, (WIDTH, 2), {}),
    "batch_norm": (nn.BatchNorm2D, (WIDTH,), {}),
    "convolution": (nn.Conv2D, (WIDTH, WIDTH, 3), {"padding": 1}),
    "dropout": (nn.Dropout, (0.0,), {}),
    "embedding": (nn.Embedding, (WIDTH, WIDTH), {}),
    "gelu": (nn.GELU, (), {}),
    "group_norm": (nn.GroupNorm, (2, WIDTH), {}),
    "gru_cell": (nn.GRUCell, (WIDTH, WIDTH), {}),
    "identity": (nn.Identity, (), {}),
    "layer_norm": (nn.LayerNorm, (WIDTH,), {}),
    "linear": (nn.Linear, (WIDTH, WIDTH), {}),
    "lstm": (nn.LSTM, (WIDTH, WIDTH), {}),
    "pool": (nn.AvgPool2D, (3, 1, 1), {}),
    "relu": (nn.ReLU, (), {}),
    "softmax": (nn.Softmax, (-1,), {}),
    "tanh": (nn.Tanh, (), {}),
}
DTYPES = {"wide": "float64"}  # the CPU cannot even add in a narrow dtype
ONE_HOOK_OF_A_KIND = False
FORMS = forms.FORMS
List = nn.LayerList
Dict = nn.LayerDict
# In a static program, + and * refuse a tensor that was made outside it.
add = paddle.add
multiply = paddle.multiply


def is_known_to_differ(kind, name, mode):
    return False


def concatenate(first, second):
    return paddle.concat([first, second], 1)


def attend(query, memory):
    return nn.functional.softmax(paddle.matmul(query, memory, transpose_y=True)) @ memory


def cast(tensor, dtype):
    return tensor.astype(dtype)


def leaf(tensor):
    tensor.stop_gradient = False
    return tensor


def convert(net, dtype, device):
    if dtype != "float32":  # an LSTM does not survive a conversion
        net.to(dtype=dtype)


def named_modules(net):
    return net.named_sublayers(include_self=True)


def own_weights(module):
    return module.parameters(include_sublayers=False)


class _ChangedGradient(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x, change):
        ctx.change = change
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return ctx.change(grad)


def with_gradient(x, change):
    return _ChangedGradient.apply(x, change)
