"""Under compiled autograd, an input that saved-tensor hooks unpack needs no gradient, which breaks recomputation."""

import contextlib
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch
from torch.utils.checkpoint import checkpoint


def compiled_backward(loss):
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
        loss.backward()


def gradient(context, backward):
    x = torch.ones(1, requires_grad=True)
    with context:
        output = checkpoint(lambda value: value * 3, x, use_reentrant=True)
    try:
        backward(output)
    except RuntimeError as error:
        return str(error)
    return x.grad.item()


hooks = torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.detach().clone(), lambda saved: saved)
assert gradient(hooks, torch.Tensor.backward) == 3, "wrong even without compiling"
assert gradient(contextlib.nullcontext(), compiled_backward) == 3, "wrong even without the hooks"
expected, actual = 3, gradient(hooks, compiled_backward)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
