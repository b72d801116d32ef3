"""A state-dict hook receives only the dict, not the layer or the prefix."""

import functools
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle

layer, calls = paddle.nn.Linear(1, 1), []


def hook(*args):
    calls.append(args)


layer.register_state_dict_hook(functools.partial(hook, layer) if "--workaround" in sys.argv else hook)
assert list(layer.state_dict()) == ["weight", "bias"], "the state dict is wrong"
assert len(calls) == 1, "the hook did not run once"
expected, actual = True, calls[0][0] is layer
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
