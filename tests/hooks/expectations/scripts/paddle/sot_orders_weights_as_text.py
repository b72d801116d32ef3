"""Under SOT, the hooks of weights run in the text order of their numbers, not from the last layer to the first."""

import os
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
os.environ["MIN_GRAPH_SIZE"] = "0"
import paddle


class Scale(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.weight = self.create_parameter([1])

    def forward(self, x):
        return x * self.weight


def order_of_hooks(compiled):
    layers = [Scale() for _ in range(12)]
    order = []
    for number, layer in enumerate(layers):
        layer.weight.register_hook(lambda grad, number=number: order.append(number))
    model = paddle.nn.Sequential(*layers)
    if compiled:
        model = paddle.jit.to_static(model, full_graph=False)
    model(paddle.ones([1])).sum().backward()
    return order


expected = list(reversed(range(12)))
assert order_of_hooks(compiled=False) == expected, "wrong even without to_static"
actual = order_of_hooks(compiled=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
