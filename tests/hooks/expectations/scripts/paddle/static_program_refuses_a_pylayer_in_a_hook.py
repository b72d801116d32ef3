"""In a static program, a hook cannot call a PyLayer, though a layer's forward can."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


class Double(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        return x * 2

    backward = forward


class Doubling(paddle.nn.Layer):
    def forward(self, x):
        return Double.apply(x)


def output(hooked, compiled):
    model = paddle.nn.Sequential(paddle.nn.ReLU() if hooked else Doubling())
    if hooked:
        model[0].register_forward_post_hook(lambda layer, args, output: Double.apply(output))
    if compiled:
        model = paddle.jit.to_static(model, full_graph=True)
    try:
        return model(paddle.to_tensor([1.0], stop_gradient=False)).item()
    except ValueError:
        return "a ValueError"


assert output(hooked=True, compiled=False) == 2, "wrong even without to_static"
assert output(hooked=False, compiled=True) == 2, "wrong even in forward"
expected, actual = 2, output(hooked=True, compiled=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
