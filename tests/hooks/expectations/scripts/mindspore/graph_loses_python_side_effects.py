"""In a compiled graph, a hook's change to a Python list is lost."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def append_to_list(cell, args, output):
    calls.append(1)


def add_to_parameter(cell, args, output):
    ms.ops.assign_add(counter, 1.0)


def model(x):
    return cell(x)


cell, calls, counter = ms.nn.ReLU(), [], ms.Parameter(ms.Tensor(0.0))
cell.register_forward_hook(add_to_parameter if "--workaround" in sys.argv else append_to_list)
model(ms.Tensor([1.0]))
assert len(calls) + counter.item() == 1, "wrong even without jit"
compiled = ms.jit(model)
for _ in range(3):
    assert compiled(ms.Tensor([1.0])).item() == 1, "the output is wrong"
expected, actual = 4, len(calls) + counter.item()
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
