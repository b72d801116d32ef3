# kind: bypassed
import copy
import functools
import threading

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


class Decorated(nn.Module):
    @torch.no_grad()
    def forward(self, x):
        return x + 1

    def generate(self, x):
        return self.forward(x)  # AT


class OwnCall(nn.Linear):
    def __call__(self, x):
        return self.forward(x)  # AT


class Parent(nn.Module):
    def __init__(self):
        super().__init__()
        self.child = nn.Linear(4, 4)

    def forward(self, x):
        return self.child.forward(x)  # AT


x = torch.ones(2, 4, requires_grad=True)
decorated, own_call, parent = Decorated(), OwnCall(4, 4), Parent()
decorated.register_forward_hook(lambda m, a, out: None)  # FAULT CALLS 1
decorated(x)
decorated.generate(x)
own_call.register_forward_pre_hook(lambda m, a: None)  # FAULT
own_call(x)
parent.child.register_forward_hook(print)  # FAULT
parent(x)

recomputed = nn.Linear(4, 4)
recomputed.register_forward_hook(lambda m, a, out: None)  # FAULT
checkpoint(recomputed.forward, x, use_reentrant=False).sum().backward()  # AT

backward = nn.Linear(4, 4)
backward.register_full_backward_hook(lambda m, gin, gout: None)  # FAULT
y = backward.forward(x)  # AT
y.sum().backward()

original = nn.Linear(4, 4)
original.register_forward_hook(lambda m, a, out: None)  # FAULT
copy.deepcopy(original).forward(x)  # AT

patched = nn.Linear(4, 4)
patched.register_forward_hook(lambda m, a, out: None)  # FAULT
patched.forward = functools.partial(lambda module, x: x, patched)
patched.forward(x)  # AT

threaded = nn.Linear(4, 4)
threaded.register_forward_hook(lambda m, a, out: None)  # FAULT
thread = threading.Thread(target=lambda: threaded.forward(x))  # AT
thread.start()
thread.join()
