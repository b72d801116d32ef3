"""A post-accumulate hook that refers to its own weight keeps both alive for ever, even with no backward graph."""

import gc
import sys
import weakref

sys.excepthook = lambda *error: sys.__excepthook__(*error) or sys.exit(2)  # an error means "could not tell"
import torch


def is_freed(registration):
    weight = torch.nn.Parameter(torch.ones(1))
    getattr(weight, registration)(lambda argument, weight=weight: None)
    reference = weakref.ref(weight)
    del weight
    gc.collect()
    return reference() is None


assert is_freed("register_hook"), "wrong even for a plain tensor hook"
expected, actual = True, is_freed("register_post_accumulate_grad_hook")
print(f"expected {expected}, actual {actual}")
sys.exit(0 if actual == expected else 1)
