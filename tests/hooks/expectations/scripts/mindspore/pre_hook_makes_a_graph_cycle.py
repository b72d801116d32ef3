"""A pre-hook that reads its cell's weight makes a cycle that fails compilation."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def add_the_weight(cell, args):
    return (args[0] + cell.weight,)


def output(hooked, compiled):
    net = ms.nn.Dense(1, 1, weight_init="ones", has_bias=False)
    if hooked:
        net.register_forward_pre_hook(add_the_weight)

    def call(x):
        return net(x)

    try:
        return (ms.jit(call) if compiled else call)(ms.Tensor([[1.0]])).item()
    except RuntimeError as error:
        if "cycle" not in str(error):
            raise
        return "a cycle in the graph"


assert output(hooked=True, compiled=False) == 2, "wrong even without jit"
assert output(hooked=False, compiled=True) == 1, "wrong even without the hook"
expected, actual = 2, output(hooked=True, compiled=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
