"""In compiled code, an observing hook that is added after its tensor's last use gets None, not the gradient."""

import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def gradients(prepare, late):
    seen = []

    def model(x):
        hidden = x * 2
        if not late:
            hidden.register_hook(lambda grad: seen.append(grad))
        output = hidden * 2
        if late:
            hidden.register_hook(lambda grad: seen.append(grad))
        return output

    torch.compiler.reset()
    prepare(model)(torch.ones(1, requires_grad=True)).backward()
    return [None if grad is None else grad.item() for grad in seen]


compiler = torch.compile(backend="aot_eager")
assert gradients(lambda model: model, late=True) == [2], "wrong even without compiling"
expected, actual = [2], gradients(compiler, late="--workaround" not in sys.argv)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
