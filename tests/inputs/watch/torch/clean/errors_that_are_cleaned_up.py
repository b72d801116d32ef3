import contextlib

import torch
from torch import nn


def with_finally(model, x):
    handle = model.register_forward_hook(lambda m, a, out: out * 0)
    try:
        model(x)
    finally:
        handle.remove()


def with_the_handle(model, x):
    with model.register_forward_hook(lambda m, a, out: out * 0):
        model(x)


@contextlib.contextmanager
def ablated(model):
    handle = model.register_forward_hook(lambda m, a, out: out * 0)
    try:
        yield
    finally:
        handle.remove()


def with_a_context(model, x):
    with ablated(model):
        model(x)


def install(model):
    model.register_forward_hook(lambda m, a, out: out.clamp(-1, 1))


def with_a_lasting_hook(model, x):
    install(model)
    nn.utils.spectral_norm(model)
    try:
        return model(x).detach()
    finally:
        model.zero_grad()
        torch.compiler.reset()


def never_removes(model, x):
    model.register_forward_hook(lambda m, a, out: None)
    model(x)


def caught_inside(model, x):
    model.register_forward_pre_hook(lambda m, a: None)
    with contextlib.suppress(RuntimeError):
        model(x)


def steps(model):
    handle = model.register_forward_hook(lambda m, a, out: None)  # CALLS 2
    yield
    yield
    handle.remove()


torch.manual_seed(0)
model = nn.Linear(4, 4)
for use in (with_finally, with_the_handle, with_a_context, with_a_lasting_hook, never_removes, caught_inside):
    with contextlib.suppress(RuntimeError):
        use(model, torch.ones(5))
    print(model(torch.ones(4)).tolist())
for _ in steps(model):
    model(torch.ones(4))
