"""A module backward hook sees only tensors that are the output itself or direct members of an output tuple."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def count_calls(pick):
    lstm, calls = torch.nn.LSTM(1, 1), []

    def hook_output(module, args, output):
        pick(output).register_hook(lambda grad: calls.append(1))

    if "--workaround" in sys.argv:
        lstm.register_forward_hook(hook_output)
    else:
        lstm.register_full_backward_pre_hook(lambda module, grad_output: calls.append(1))
    pick(lstm(torch.ones(2, 1, 1, requires_grad=True))).sum().backward()
    return len(calls)


# An LSTM returns (sequence, (hidden, cell)).
assert count_calls(lambda output: output[0]) == 1, "fails even for a tensor at the top level"
expected, actual = 1, count_calls(lambda output: output[1][0])
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
