"""A backward pre-hook draws the warning that is meant for a backward hook whose inputs need no gradient."""

import sys
import warnings

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def warnings_of(hooked):
    layer = torch.nn.Linear(1, 1)
    if hooked:
        layer.register_full_backward_pre_hook(lambda module, grad_output: None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        layer(torch.ones(1)).backward()
    return [str(warning.message) for warning in caught if "hook" in str(warning.message)]


assert warnings_of(hooked=False) == [], "warns even without the hook"
expected, actual = [], warnings_of(hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
