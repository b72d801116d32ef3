"""A functools.partial as the pre-hook of a cell with weights makes a cycle that fails compilation."""

import functools
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def input_times(factor, cell, args):
    return (args[0] * factor,)


def input_doubled(cell, args):
    return (args[0] * 2.0,)


def output(hook, compiled):
    net = ms.nn.Dense(1, 1, weight_init="ones", has_bias=False)
    net.register_forward_pre_hook(hook)

    def call(x):
        return net(x)

    try:
        return (ms.jit(call) if compiled else call)(ms.Tensor([[1.0]])).item()
    except RuntimeError as error:
        if "cycle" not in str(error):
            raise
        return "a cycle in the graph"


hook = input_doubled if "--workaround" in sys.argv else functools.partial(input_times, 2.0)
assert output(hook, compiled=False) == 2, "wrong even without jit"
expected, actual = 2, output(hook, compiled=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
