"""A cell that has been called with a backward hook is never freed."""

import gc
import sys
import weakref

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import mindspore as ms


def is_freed(hooked):
    cell = ms.nn.ReLU()
    if hooked:
        cell.register_backward_hook(lambda cell, grad_input, grad_output: None)
    assert ms.grad(cell)(ms.Tensor([1.0])).item() == 1, "the gradient is wrong"
    reference = weakref.ref(cell)
    del cell
    gc.collect()
    return reference() is None


assert is_freed(hooked=False), "kept alive even without the hook"
expected, actual = True, is_freed(hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
