"""A deep copy of a GraphModule is built anew from its graph, without its hooks."""

import copy
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def tenfold(module, args, output):
    return output * 10


def output_of_copy(module):
    module.register_forward_hook(tenfold)
    copied = copy.deepcopy(module)
    if "--workaround" in sys.argv and isinstance(copied, torch.fx.GraphModule):
        copied.register_forward_hook(tenfold)
    assert module(torch.ones(1)).item() == 10, "wrong even without copying"
    return copied(torch.ones(1)).item()


assert output_of_copy(torch.nn.ReLU()) == 10, "wrong even for a plain module"
expected, actual = 10, output_of_copy(torch.fx.symbolic_trace(torch.nn.ReLU()))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
