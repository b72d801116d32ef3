"""The gradient of a graph in which a forward hook builds a dict needs a module that MindSpore has not imported."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms

if "--workaround" in sys.argv:
    import mindspore.graph._utils.jit_fallback_utils


class Net(ms.nn.Cell):
    def construct(self, x):
        _ = x * 2
        return {0: x, 1: x}


def rebuild(cell, args, output):
    return {0: output[0], 1: output[1]}


def model(x):
    return net(x)


def gradient(function):
    return ms.grad(lambda x: function(x)[0].sum())(ms.Tensor([1.0])).item()


net = Net()
net.register_forward_hook(rebuild)
assert gradient(model) == 1, "wrong even in PyNative mode"
try:
    actual = gradient(ms.jit(model))
except AttributeError as error:
    actual = error
print(f"expected 1, actual {actual}")
sys.exit(0 if actual == 1 else 1)
