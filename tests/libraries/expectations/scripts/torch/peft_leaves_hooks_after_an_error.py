"""A fault of peft, not of torch: after a call with adapter_names that raises, its hooks stay and steer later calls."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import peft
import torch

config = peft.LoraConfig(r=1, target_modules=["0"], init_lora_weights=False)
model = peft.get_peft_model(torch.nn.Sequential(torch.nn.Linear(2, 1)), config).eval()
layer, x = model.get_base_model()[0], torch.ones(1, 2)
expected = model(x).item()
model(x, adapter_names=["__base__"])
assert model(x).item() == expected, "wrong even without the error"
try:
    model(torch.ones(1, 3), adapter_names=["__base__"])
except RuntimeError:
    if "--workaround" in sys.argv:
        layer._forward_pre_hooks.clear()
actual = model(x).item()
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
