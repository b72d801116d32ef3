"""A compiled program overwrites a returned value with a sum that is computed from it, with or without hooks."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def model(x):
    features = x * 3
    returned = features.clone() if workaround else features
    return features + x, returned


def outputs(function):
    return [output.item() for output in function(paddle.to_tensor([1.0], stop_gradient=False))]


workaround = "--workaround" in sys.argv
assert outputs(model) == [4, 3], "wrong even without to_static"
expected, actual = [4, 3], outputs(paddle.jit.to_static(model, full_graph=True))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
