"""Compiled code drops an observing tensor hook that is added after the tensor's last use."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def calls(prepare, late):
    seen = []

    def model(x):
        hidden = x * 2
        if not late:
            hidden.register_hook(lambda grad: seen.append(grad * 1))
        output = hidden * 2
        if late:
            hidden.register_hook(lambda grad: seen.append(grad * 1))
        return output

    torch.compiler.reset()
    prepare(model)(torch.ones(1, requires_grad=True)).backward()
    return len(seen)


compiler = torch.compile(backend="aot_eager")
assert calls(lambda model: model, late=True) == 1, "wrong even without compiling"
expected, actual = 1, calls(compiler, late="--workaround" not in sys.argv)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
