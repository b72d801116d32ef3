"""A hook on several gradients does not fire for the tensor at which a backward pass begins."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def count_calls(finish):
    output, calls = torch.ones(1, requires_grad=True) * 3, []
    torch.autograd.graph.register_multi_grad_hook([output], calls.append)
    if "--workaround" in sys.argv:
        output = output.clone()
    finish(output).backward()
    return len(calls)


assert count_calls(lambda output: output * 2) == 1, "fails even for a tensor inside the graph"
# Reentrant recomputation begins such a pass at the output of the recomputed part.
expected, actual = 1, count_calls(lambda output: output)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
