"""Fusing layers registers their hooks anew, without options such as with_kwargs."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch
from torch.ao.quantization import fuse_modules


def count_arguments(prepare):
    model, counts = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.ReLU()), []
    model[1].register_forward_hook(lambda *args: counts.append(len(args)), with_kwargs=True)
    prepare(model)(torch.ones(1))
    return counts


assert count_arguments(lambda model: model) == [4], "wrong even without fusing"
expected, actual = [4], count_arguments(lambda model: fuse_modules(model, ["0", "1"]))
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
