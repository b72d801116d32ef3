"""Tracing and export run a hook once and keep only its tensor operations, so its Python side effects stop."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def exported(model):
    if "--workaround" in sys.argv:
        return torch.compile(model, backend="aot_eager")
    return torch.export.export(model, (torch.ones(1),)).module()


def count_calls(prepare):
    model, calls = torch.nn.Sequential(torch.nn.ReLU()), []
    model[0].register_forward_hook(lambda *args: calls.append(1))
    prepared = prepare(model)
    calls.clear()
    for _ in range(3):
        assert prepared(torch.ones(1)).item() == 1
    return len(calls)


assert count_calls(lambda model: model) == 3, "wrong even without the export"
expected, actual = 3, count_calls(exported)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
