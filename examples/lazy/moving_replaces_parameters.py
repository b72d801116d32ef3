"""A hook on a parameter is lost when its module goes from the lazy device to the CPU and back."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch._lazy.ts_backend  # noqa: E402

torch._lazy.ts_backend.init()
layer, calls = torch.nn.Linear(1, 1, device="lazy"), []
if "--workaround" not in sys.argv:
    layer.weight.register_hook(calls.append)
layer.to("cpu").to("lazy")
if "--workaround" in sys.argv:
    layer.weight.register_hook(calls.append)
layer(torch.ones(1, device="lazy")).sum().backward()
assert layer.weight.grad is not None, "the weight gets no gradient"
print(f"expected 1 call, actual {len(calls)}")
sys.exit(0 if len(calls) == 1 else 1)
