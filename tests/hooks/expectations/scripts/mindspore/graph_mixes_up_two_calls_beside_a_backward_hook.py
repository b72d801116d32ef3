"""Under jit, if a pre-hook calls a cell with a bprop again, a backward hook beside it spoils the weight's gradient."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


class Triple(ms.nn.Cell):
    def construct(self, x):
        return x * 3

    def bprop(self, x, output, grad):
        return (grad * 3,)


def observe(cell, grad_output):
    return None


def gradient(prepare, hooked):
    triple, layer = Triple(), ms.nn.Dense(1, 1, has_bias=False)

    def triple_again(cell, args):
        return (triple(args[0]),)

    def model(x):
        return layer(triple(x))

    layer.register_forward_pre_hook(triple_again)
    if hooked:
        layer.register_backward_pre_hook(observe)
    return ms.grad(prepare(model), None, [layer.weight])(ms.Tensor([[1.0]]))[0].item()


assert gradient(ms.jit, hooked=False) == 9, "wrong even without the backward pre-hook"
assert gradient(lambda model: model, hooked=True) == 9, "wrong even without jit"
expected, actual = 9, gradient(ms.jit, hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
