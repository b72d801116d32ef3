"""The forms that a hook can have. Each of these makes a hook of its form from a function."""

import functools


def as_closure(body):
    def hook(*args):
        return body(*args)

    return hook


def as_lambda(body):
    return lambda *args: body(*args)


def _call(body, *args):
    return body(*args)


def as_partial(body):
    return functools.partial(_call, body)


class Recorder:
    def __init__(self, body):
        self.body = body

    def hook(self, *args):
        return self.body(*args)


def as_bound_method(body):
    return Recorder(body).hook


class CallableObject:
    def __init__(self, body):
        self.body = body

    def __call__(self, *args):
        return self.body(*args)


FORMS = (as_closure, as_lambda, as_partial, as_bound_method, CallableObject)
