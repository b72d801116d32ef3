"""A gradient hook that refers to the owner of its tensor makes a cycle that the garbage collector cannot free."""

import gc
import sys
import weakref

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import paddle


class Cache:
    def __init__(self, hooked):
        self.value = paddle.to_tensor([1.0], stop_gradient=False) * 2
        self.itself = self  # a cycle even without the hook
        owner = weakref.proxy(self) if "--workaround" in sys.argv else self
        if hooked:
            self.value.register_hook(lambda grad: setattr(owner, "value", None))
        self.result = self.value * 3


def is_freed(hooked):
    reference = weakref.ref(Cache(hooked))
    gc.collect()
    return reference() is None


assert is_freed(hooked=False), "wrong even without the hook"
expected, actual = True, is_freed(hooked=True)
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
