import functools
import gc
import weakref

import torch
from torch import nn


def kept(module, args, output):
    output.register_hook(lambda grad: None)


def main():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    hook = functools.partial(kept)
    model[0].register_forward_hook(hook)  # CALLS 1
    model[0].register_forward_pre_hook(lambda m, a: None)  # CALLS 1
    model[1].register_full_backward_hook(lambda m, gin, gout: None)  # CALLS 1
    model[1].weight.register_hook(lambda grad: None)  # CALLS 1
    x = torch.ones(4)
    y = model(x)
    y.sum().backward()
    print(weakref.getweakrefcount(model[1].weight), sorted(vars(model[0])) == sorted(vars(nn.Linear(4, 4))))
    references = [weakref.ref(value) for value in (model, model[0], model[1].weight, hook, x, y)]
    del model, hook, x, y
    print([reference() is None for reference in references])


gc.disable()
main()
