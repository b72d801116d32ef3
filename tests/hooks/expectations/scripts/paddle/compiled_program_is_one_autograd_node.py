"""A compiled program is one node to autograd, so a hook on its output misses that value's use inside."""

import os
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def model(x):
    features = x * 3
    return features * 2, features


def gradient(function, hooked):
    x = paddle.to_tensor([1.0], stop_gradient=False)
    output, features = function(x)
    if hooked:
        features.register_hook(lambda grad: None if grad is None else grad * 10)
    output.backward()
    return x.grad.item()


os.environ["MIN_GRAPH_SIZE"] = "0"  # or else so small a model is left uncompiled
compiled = paddle.jit.to_static(model, full_graph=False)
assert gradient(compiled, hooked=False) == 6, "wrong even without the hook"
assert gradient(model, hooked=True) == 60, "wrong even without to_static"
expected, actual = 60, gradient(compiled, hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
