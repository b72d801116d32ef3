"""Faults that fit any framework: its registration function is replaced by one that mistreats the hook.

They reach the hooks that native code runs, where there is no Python source to edit.
"""

import contextlib
import functools
import itertools
import weakref
from unittest import mock

import numpy as np
from planting import Fault

from hookmatrix_cell import hooks
from hookmatrix_cell.frameworks import FRAMEWORKS
from hookmatrix_cell.protocol.hook_kinds import Event, Hook, Target

# Each distortion takes the adapter and a hook, and gives what is registered in its place.


def untouched(adapter, hook):
    return lambda *args: hook(*args)


def fires_twice(adapter, hook):
    return lambda *args: [hook(*args), hook(*args)][1]


def fires_only_once(adapter, hook):
    calls = itertools.count()
    return lambda *args: hook(*args) if next(calls) == 0 else None


def skips_tenth_call(adapter, hook):
    calls = itertools.count(1)
    return lambda *args: None if next(calls) == 10 else hook(*args)


def result_ignored(adapter, hook):
    return lambda *args: [hook(*args), None][1]


def error_swallowed(adapter, hook):
    def swallowing(*args):
        with contextlib.suppress(KeyError):
            return hook(*args)

    return swallowing


def skipped_in_evaluation(adapter, hook):
    return lambda module, *args: hook(module, *args) if module.training else None


def arguments_stale(adapter, hook):
    first = []
    return lambda *args: first.append(args) or hook(*first[0])


def zeros_ignored(adapter, hook):
    def ignoring(*args):
        tensor = result = hook(*args)
        while isinstance(tensor, tuple) and tensor:
            tensor = tensor[0]
        return None if isinstance(tensor, adapter.tensor_type) and not adapter.numpy(tensor).any() else result

    return ignoring


def float64_rounded(adapter, hook):
    def rounded(value):
        if isinstance(value, tuple):
            return tuple(rounded(item) for item in value)
        if isinstance(value, adapter.tensor_type) and "64" in str(value.dtype):
            array = adapter.numpy(value)
            return adapter.tensor(array.astype("float32").astype(array.dtype))
        return value

    return lambda *args: rounded(hook(*args))


def kept_alive(adapter, hook, kept=[]):  # noqa: B006 - the leak is the fault
    kept.append(hook)
    return untouched(adapter, hook)


# These take the registration function itself, and give another.


def removal_does_nothing(register):
    return lambda *args, **options: [register(*args, **options), mock.Mock()][1]


def second_removal_raises(register):
    def registering(*args, **options):
        removers = [register(*args, **options).remove]
        return mock.Mock(remove=lambda: removers.pop()())

    return registering


def removal_takes_the_newest(register):
    handles = []

    def registering(*args, **options):
        handles.append(register(*args, **options))
        return mock.Mock(remove=lambda: handles[-1].remove())

    return registering


def third_goes_before_second(register):
    recent = []  # the hooks weakly, or a case about leaks would catch this fault

    def registering(*args, **options):
        *owner, hook = args

        def relay(*hook_args):
            return relay.hook(*hook_args)

        relay.hook, ids = hook, [id(item) for item in owner]
        recent[:] = [*(entry for entry in recent if entry[0] == ids), (ids, weakref.ref(relay))]
        if len(recent) % 3 == 0 and (second := recent[-2][1]()):
            second.hook, relay.hook = relay.hook, second.hook
        return register(*owner, relay, **options)

    return registering


_REMOVAL = (removal_does_nothing, second_removal_raises, removal_takes_the_newest)
_OF_REGISTRATION = (*_REMOVAL, third_goes_before_second)
_ANY = (fires_twice, fires_only_once, skips_tenth_call, error_swallowed, kept_alive, *_OF_REGISTRATION)
_REPLACING = (*_ANY, result_ignored, arguments_stale, float64_rounded, zeros_ignored)
_ON_MODULES = (*_REPLACING, skipped_in_evaluation)
# The plain backward hook is another name for the full one, except in torch, which deprecates it.
_KINDS = [kind for kind in Hook if kind.target not in {Target.NODE, Target.CALL} and kind is not Hook.PLAIN_BACKWARD]


def _distortions_of(kind):
    if not kind.may_replace:
        return _ANY
    if kind.event is Event.REGISTRATION:
        return (*_ANY, result_ignored)
    # Jittor does not give a backward pre-hook its module.
    if kind.parameters[0] == "module" and kind is not Hook.BACKWARD_PRE:
        return _ON_MODULES
    return _REPLACING


def faults(adapter):
    harmless = _harmless_wrapper(adapter)
    for kind, owner, name in _registrations(adapter):
        has_handles = _gives_handle(adapter, kind)
        for distortion in _distortions_of(kind):
            if has_handles or distortion not in (*_REMOVAL, kept_alive):
                plant = functools.partial(_distort, adapter, owner, name, distortion)
                yield Fault(name=f"{kind.name.lower()}.{distortion.__name__}", plant=plant, harmless=harmless)


def _harmless_wrapper(adapter):
    """No fault at all. The cases that it turns red, by pickling a hook say, get no credit for a distortion."""

    @contextlib.contextmanager
    def plant():
        with contextlib.ExitStack() as stack:
            for _, owner, name in _registrations(adapter):
                stack.enter_context(_distort(adapter, owner, name, untouched))
            yield

    return Fault(name="harmless_wrapper", plant=plant)


def no_hooks(adapter):
    @contextlib.contextmanager
    def plant():
        inert = {name: lambda *args, **options: mock.MagicMock() for name in ("register", "remove", "multi_grad_hook")}
        inert["saved_tensors_hooks"] = lambda pack, unpack: contextlib.nullcontext()
        inert["operator"] = lambda name, hook: adapter.function(_identity)
        # Compilers handle Tensor.register_hook themselves, so it is these hooks that must do nothing.
        direct = dict.fromkeys(("plus_one", "doubled", "doubled_unless_none", "minus_three"), _identity)
        with mock.patch.multiple(adapter, **inert), mock.patch.multiple(hooks, **direct):
            yield

    modes = tuple(mode for framework in FRAMEWORKS.values() for mode in framework.mode_names)
    return Fault(name="no_hooks", plant=plant, modes=modes)


def _identity(x):
    return x


def _distort(adapter, owner, name, distortion):
    register = getattr(owner, name)
    if distortion in _OF_REGISTRATION:
        return mock.patch.object(owner, name, functools.wraps(register)(distortion(register)))

    @functools.wraps(register)
    def registering(*args, **options):
        return register(*args[:-1], distortion(adapter, args[-1]), **options)

    return mock.patch.object(owner, name, registering)


def _target(adapter, kind):
    """Something that takes hooks of this kind, or None for a global one."""
    module = adapter.scale(np.ones(2, "float32"))
    if kind.target is Target.TENSOR:
        return module.weight
    if kind.target is Target.OPTIMIZER:
        return adapter.sgd(adapter.parameters(module), 1.0)
    return None if kind.target is Target.GLOBAL else module


def _registrations(adapter):
    """Each kind of hook that the framework has, with the class or namespace that registers it and the name there."""
    for kind in _KINDS:
        target, name = _target(adapter, kind), adapter.hook_names.get(kind, kind.value)
        owners = [adapter.global_namespace(kind)] if target is None else reversed(type(target).__mro__)
        if isinstance(target, adapter.tensor_type):
            owners = [adapter.tensor_type]
        if owner := next((owner for owner in owners if hasattr(owner, name)), None):
            yield kind, owner, name


def _gives_handle(adapter, kind):
    handle = adapter.register(kind, _target(adapter, kind), lambda *args: None)
    if hasattr(handle, "remove"):
        handle.remove()
    return hasattr(handle, "remove")
