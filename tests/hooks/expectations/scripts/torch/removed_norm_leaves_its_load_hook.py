"""Removing a spectral or weight norm leaves its load hook on the layer, which breaks loading or pickling."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def load_into(layer):
    try:
        layer.load_state_dict(torch.nn.Linear(2, 2).state_dict())
    except RuntimeError as error:
        return " ".join(str(error).split())
    return "loaded"


assert load_into(torch.nn.Linear(2, 2)) == "loaded", "wrong even without the norm"
layer = torch.nn.utils.spectral_norm(torch.nn.Linear(2, 2))
torch.nn.utils.remove_spectral_norm(layer)
expected, actual = "loaded", load_into(layer)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
