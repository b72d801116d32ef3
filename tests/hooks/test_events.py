"""What holds alike for global, optimiser, state and accumulation hooks, each of which waits for an event of its own."""

import gc
import itertools
import weakref

import pytest

from hookmatrix_cell import Hook, hooks
from hookmatrix_cell.inputs import X

GLOBAL = [kind for kind in Hook if kind.name.startswith("GLOBAL_")]
OWNED = [
    *(Hook.POST_ACCUMULATE, Hook.STEP_PRE, Hook.STEP_POST),
    *(Hook.STATE_DICT_PRE, Hook.STATE_DICT_POST, Hook.LOAD_PRE, Hook.LOAD_POST),
]


def of_each(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=[kind.name.lower() for kind in kinds])


def event(fw, kind):
    """What takes a hook of this kind, and a function that should fire that hook once."""
    leaf, names = fw.scale(3), (f"buffer{number}" for number in itertools.count())
    optimizer = fw.sgd(leaf, 0.5)
    events = {
        (Hook.GLOBAL_FORWARD_PRE, Hook.GLOBAL_FORWARD): (None, lambda: fw.forward(leaf, X)),
        (Hook.GLOBAL_BACKWARD_PRE, Hook.GLOBAL_BACKWARD): (None, lambda: fw.backward(leaf, X).input),
        (Hook.GLOBAL_BUFFER,): (None, lambda: fw.add_buffer(leaf, next(names), X)),
        (Hook.GLOBAL_PARAMETER,): (None, lambda: fw.scale(3)),
        (Hook.GLOBAL_CHILD,): (None, lambda: fw.parent(hooks.observe, leaf)),
        (Hook.GLOBAL_STEP_PRE, Hook.GLOBAL_STEP_POST): (None, lambda: fw.train_step(optimizer, leaf, X)),
        (Hook.STEP_PRE, Hook.STEP_POST): (optimizer, lambda: fw.train_step(optimizer, leaf, X)),
        (Hook.POST_ACCUMULATE,): (leaf.weight, lambda: fw.accumulate(leaf, X)),
        (Hook.STATE_DICT_PRE, Hook.STATE_DICT_POST): (leaf, lambda: fw.state_dict(leaf)),
        (Hook.LOAD_PRE, Hook.LOAD_POST): (leaf, lambda: fw.load_state_dict(leaf, fw.state_dict(leaf))),
    }
    return next(found for kinds, found in events.items() if kind in kinds)


@of_each([*GLOBAL, *OWNED])
def test_hook_fires_once_per_event(fw, kind):
    """A hook does not fire when it is registered, and then exactly once at each of many events."""
    owner, fire = event(fw, kind)
    calls = []
    fw.register(kind, owner, lambda *args: calls.append(1))

    counts = [len(calls)]
    for _ in range(12):
        fire()
        counts.append(len(calls))
    fw.expect("counts", counts, list(range(13)))


@of_each([*GLOBAL, *OWNED])
def test_each_registration_counts_at_an_event(fw, kind):
    """A function that is registered twice runs in both its places, and a removal takes only one of them."""
    owner, fire = event(fw, kind)
    order = []
    functions = {name: lambda *args, name=name: order.append(name) for name in "abcd"}
    handles = [fw.register(kind, owner, functions[name]) for name in "abac"]

    fire()
    fw.expect("registered", "".join(order), "abac")
    handles[0].remove()
    fw.register(kind, owner, functions["d"])
    handles[0].remove()
    order.clear()
    fire()
    fw.expect("one removed and one added", "".join(order), "bacd")


@of_each([*GLOBAL, *OWNED])
@pytest.mark.usefixtures("short_collections")
def test_hook_on_an_event_lives_until_it_is_removed(fw, kind):
    """The framework keeps a hook that nobody else refers to, and lets go of it once it is removed."""
    owner, fire = event(fw, kind)
    calls = []

    def hook(*args):
        calls.append(1)

    handle, reference = fw.register(kind, owner, hook), weakref.ref(hook)
    del hook
    gc.collect()
    fire()
    fw.expect("calls", len(calls), 1)

    handle.remove()
    gc.collect()
    fw.expect("released", reference() is None, True)


@of_each(GLOBAL)
def test_exception_in_a_global_hook_reaches_the_caller(fw, kind):
    """The caller gets the hook's own exception, and the hook stays for the next event."""
    _, fire = event(fw, kind)
    fw.register(kind, None, hooks.fail)

    fw.expect_error("first event", fire, KeyError, "planted in a hook")
    fw.expect_error("second event", fire, KeyError, "planted in a hook")
