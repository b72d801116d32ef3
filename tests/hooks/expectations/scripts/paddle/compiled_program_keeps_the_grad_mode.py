"""A program that was compiled under no_grad is reused with gradients on, and gives none, with or without hooks."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def gives_gradients(net):
    x = paddle.ones([1, 1])
    if "--workaround" in sys.argv:
        net.eval()
    with paddle.no_grad():
        net(x)
    net.train()
    return not net(x).stop_gradient


assert gives_gradients(paddle.nn.Linear(1, 1)), "wrong even without to_static"
expected, actual = True, gives_gradients(paddle.jit.to_static(paddle.nn.Linear(1, 1), full_graph=True))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
