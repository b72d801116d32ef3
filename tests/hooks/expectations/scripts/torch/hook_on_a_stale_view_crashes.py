"""Hooking a view whose base was changed in place crashes the process."""

import multiprocessing
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def differentiate(hooked):
    x = torch.ones(4, requires_grad=True)
    base = x * 1
    view = base.view(2, 2)
    base[:2] *= 3
    if "--workaround" in sys.argv:
        print(view.grad_fn)
    if hooked:
        view.register_hook(lambda grad: None)
    view.sum().backward()
    assert x.grad.tolist() == [3, 3, 1, 1]


def exit_code(hooked):
    process = multiprocessing.get_context("fork").Process(target=differentiate, args=[hooked])
    process.start()
    process.join()
    return process.exitcode


assert exit_code(hooked=False) == 0, "fails even without the hook"
expected, actual = 0, exit_code(hooked=True)
assert actual <= 0, "an error, not a crash"
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
