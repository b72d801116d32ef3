"""In graph mode, a weight's hook is applied twice if the weight's cell has a backward hook or pre-hook."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def tenfold(grad):
    return grad * 10


def observe(cell, grad_output):
    return None


def gradient(with_pre_hook):
    net = ms.nn.Dense(1, 1, has_bias=False)
    net.weight.register_hook(tenfold)
    if with_pre_hook:
        net.register_backward_pre_hook(observe)

    def loss_of(x):
        return net(x).sum()

    return ms.grad(loss_of, None, [net.weight])(ms.Tensor([[1.0]]))[0].item()


assert gradient(with_pre_hook=True) == 10, "wrong even in PyNative mode"
ms.set_context(mode=ms.GRAPH_MODE)
assert gradient(with_pre_hook=False) == 10, "wrong even without the pre-hook"
expected, actual = 10, gradient(with_pre_hook=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
