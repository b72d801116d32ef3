"""jit.save calls the outermost layer's pre-hooks without the keywords that they asked for."""

import sys
import tempfile

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


def observe(layer, args, kwargs):
    return None


def saving(hooked):
    layer, x = paddle.nn.Linear(1, 1), paddle.ones([1, 1])
    if hooked:
        layer.register_forward_pre_hook(observe, with_kwargs=True)
    layer(x)  # the dynamic mode takes the hook
    with tempfile.TemporaryDirectory() as folder:
        try:
            paddle.jit.save(layer, f"{folder}/model", input_spec=[x])
        except TypeError:
            return "a TypeError"
    return "a saved model"


assert saving(hooked=False) == "a saved model", "wrong even without the hook"
expected, actual = "a saved model", saving(hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
