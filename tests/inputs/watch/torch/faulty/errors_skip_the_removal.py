# kind: left-behind
import asyncio
import contextlib

import torch
from torch import nn


def attach(model):
    return [layer.register_forward_hook(lambda m, a, out: out * 0) for layer in model]  # FAULT


def through_a_helper(model, x):
    handles = attach(model)
    model(x)
    for handle in handles:
        handle.remove()


def in_a_comprehension(model, x):
    handles = [layer.register_forward_pre_hook(lambda m, a: None) for layer in model]  # FAULT
    model(x)
    return handles


class Recording:
    def __init__(self, model):
        self.model = model

    def __enter__(self):
        self.handle = self.model.register_forward_hook(lambda m, a, out: None)  # FAULT

    def __exit__(self, kind, error, traceback):
        if kind is None:
            self.handle.remove()


def in_a_class(model, x):
    with Recording(model):
        model(x)


@contextlib.contextmanager
def masked(weight):
    with torch.enable_grad():
        handle = weight.register_hook(lambda grad: grad * 0)  # FAULT
        yield
        handle.remove()


def in_a_generator(model, x):
    with masked(model[0].weight):
        model(x)


def everywhere(model, x):
    handle = nn.modules.module.register_module_forward_pre_hook(lambda m, a: None)  # FAULT
    model(x)
    handle.remove()


async def serve(model, x):
    handle = model.register_forward_hook(lambda m, a, out: None)  # FAULT
    await asyncio.sleep(0)
    model(x)
    handle.remove()


def in_a_coroutine(model, x):
    asyncio.run(serve(model, x))


for use in (through_a_helper, in_a_comprehension, in_a_class, in_a_generator, in_a_coroutine, everywhere):
    model = nn.Sequential(nn.Linear(4, 4))
    with contextlib.suppress(RuntimeError):
        use(model, torch.ones(5))
    model(torch.ones(4)).sum().backward()
