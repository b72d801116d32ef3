"""The only post-accumulate hook is private: it gets no arguments, gives no handle and mangles exceptions."""

import functools
import sys

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle

x, calls = paddle.to_tensor([1.0], stop_gradient=False), []


def hook(*args):
    calls.append([argument is x for argument in args])


x._register_backward_hook(functools.partial(hook, x) if "--workaround" in sys.argv else hook)
(x * 3).backward()
assert x.grad.item() == 3, "the gradient is wrong"
assert len(calls) == 1, "the hook did not run once"
expected, actual = [True], calls[0]
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
