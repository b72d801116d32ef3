"""In a graph, a cell's backward hook is applied twice if one of its children has a forward pre-hook."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Net(ms.nn.Cell):
    def construct(self, x):
        return self.child(x)


def tenfold(cell, grad_input, grad_output):
    return (grad_input[0] * 10,)


def observe(cell, args):
    return None


def gradient(with_pre_hook):
    net = Net()
    net.child = ms.nn.ReLU()
    net.register_backward_hook(tenfold)
    if with_pre_hook:
        net.child.register_forward_pre_hook(observe)

    def loss_of(x):
        return net(x).sum()

    return ms.grad(loss_of)(ms.Tensor([1.0])).item()


assert gradient(with_pre_hook=True) == 10, "wrong even in PyNative mode"
ms.set_context(mode=ms.GRAPH_MODE)
assert gradient(with_pre_hook=False) == 10, "wrong even without the pre-hook"
expected, actual = 10, gradient(with_pre_hook=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
