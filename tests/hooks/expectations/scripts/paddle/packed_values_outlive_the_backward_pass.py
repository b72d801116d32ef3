"""What a pack hook returned is not freed by the backward pass, but only when the output is dropped."""

import gc
import sys
import weakref

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


class Packed:
    def __init__(self, tensor):
        self.array = tensor.numpy()
        alive.add(self)


def step():
    x = paddle.to_tensor([3.0], stop_gradient=False)
    with paddle.autograd.saved_tensors_hooks(Packed, lambda packed: paddle.to_tensor(packed.array)):
        output = x * x
    assert len(alive) == 2, "the hook did not pack both factors"
    output.backward()
    return output.detach() if "--workaround" in sys.argv else output


alive = weakref.WeakSet()
kept = step()
gc.collect()
expected, actual = 0, len(alive)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
