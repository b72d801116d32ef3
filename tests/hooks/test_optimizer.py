"""Hooks around an optimiser's step."""

import pytest

from hookmatrix_cell import Hook, hooks
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import raises_without_hooks

STEP = 0.5 * G * X


def test_step_hooks_surround_the_update(fw):
    """In each step the pre-hook sees the old weight and the post-hook the new one."""
    leaf = fw.scale(3)
    optimizer = fw.sgd(leaf, 0.5)
    spy, calls = fw.spy(optimizer=optimizer)
    fw.register(Hook.STEP_POST, optimizer, lambda owner, args, kwargs: spy("post", owner, leaf.weight))
    fw.register(Hook.STEP_PRE, optimizer, lambda owner, args, kwargs: spy("pre", owner, leaf.weight))

    fw.train_step(optimizer, leaf, X)
    fw.train_step(optimizer, leaf, X)
    steps = [("pre", 0), ("post", 1), ("pre", 1), ("post", 2)]
    fw.expect("calls", calls, [(when, "optimizer", 3 - done * STEP) for when, done in steps])


def test_step_pre_hook_can_replace_the_arguments(fw):
    """The pair that a pre-hook returns is what the step is called with, and what the post-hook receives."""
    leaf = fw.scale(3)
    optimizer = fw.sgd(leaf, 0.5)
    events = []
    keywords = {"closure": lambda: events.append("closure")}
    fw.register(Hook.STEP_PRE, optimizer, lambda owner, args, kwargs: (args, keywords))
    fw.register(Hook.STEP_POST, optimizer, lambda owner, args, kwargs: events.append(list(kwargs)))

    fw.train_step(optimizer, leaf, X)
    fw.expect("events", events, ["closure", ["closure"]])


def test_step_pre_hook_must_return_a_pair(fw):
    """Anything but `(args, kwargs)` or None is refused, before the update."""
    leaf = fw.scale(3)
    optimizer = fw.sgd(leaf, 0.5)
    fw.register(Hook.STEP_PRE, optimizer, lambda owner, args, kwargs: (args,))

    fw.expect_error("error", lambda: fw.train_step(optimizer, leaf, X), RuntimeError, "(new_args, new_kwargs)")
    fw.expect("weight", leaf.weight, [3, 3])


@pytest.mark.parametrize("kind", [Hook.STEP_PRE, Hook.STEP_POST], ids=["pre", "post"])
def test_step_hooks_keep_their_order_and_their_optimiser(fw, kind):
    """They run in the order of registration, for one optimiser only, and each can be removed, even twice."""
    leaf = fw.scale(3)
    optimizer, other = fw.sgd(leaf, 0.5), fw.sgd(leaf, 0.5)
    order = []
    handles = {name: fw.register(kind, optimizer, lambda *args, name=name: order.append(name)) for name in "abc"}

    fw.train_step(optimizer, leaf, X)
    fw.train_step(other, leaf, X)
    handles["b"].remove()
    handles["b"].remove()
    fw.train_step(optimizer, leaf, X)
    fw.expect("order", "".join(order), "abcac")


def test_global_step_hooks_enclose_an_optimisers_own(fw):
    """A global pre-hook runs first and a global post-hook last, until they are removed."""
    leaf = fw.scale(3)
    optimizer = fw.sgd(leaf, 0.5)
    order = []
    fw.register(Hook.STEP_PRE, optimizer, lambda *args: order.append("pre"))
    fw.register(Hook.STEP_POST, optimizer, lambda *args: order.append("post"))
    first = fw.register(Hook.GLOBAL_STEP_PRE, None, lambda *args: order.append("global pre"))
    last = fw.register(Hook.GLOBAL_STEP_POST, None, lambda *args: order.append("global post"))

    fw.train_step(optimizer, leaf, X)
    first.remove()
    last.remove()
    fw.train_step(optimizer, leaf, X)
    fw.expect("order", order, ["global pre", "pre", "post", "global post", "pre", "post"])


def test_global_step_hooks_receive_each_optimiser(fw):
    """Optimisers made before and after the registration both appear, with the weight before and after their step."""
    leaf = fw.scale(3)
    early, seen = fw.sgd(leaf, 0.5), []
    for kind in (Hook.GLOBAL_STEP_PRE, Hook.GLOBAL_STEP_POST):
        fw.register(kind, None, lambda owner, args, kwargs: seen.append((owner is early, fw.numpy(leaf.weight))))

    fw.train_step(early, leaf, X)
    fw.train_step(fw.sgd(leaf, 0.5), leaf, X)
    fw.expect("calls", seen, [(True, [3, 3]), (True, 3 - STEP), (False, 3 - STEP), (False, 3 - 2 * STEP)])


def test_failing_step_pre_hook_stops_the_update(fw):
    """The caller gets the exception, and the weight stays as it was."""
    leaf = fw.scale(3)
    optimizer = fw.sgd(leaf, 0.5)
    fw.register(Hook.STEP_PRE, optimizer, hooks.fail)

    fw.expect_error("error", lambda: fw.train_step(optimizer, leaf, X), KeyError, "planted in a hook")
    fw.expect("weight", leaf.weight, [3, 3])


def test_failing_step_post_hook_reaches_the_caller(fw):
    """The caller gets the exception, after the weight has been updated."""
    leaf = fw.scale(3)
    optimizer = fw.sgd(leaf, 0.5)
    fw.register(Hook.STEP_POST, optimizer, hooks.fail)

    fw.expect_error("error", lambda: fw.train_step(optimizer, leaf, X), KeyError, "planted in a hook")
    fw.expect("weight", leaf.weight, 3 - STEP)


@raises_without_hooks
def test_optimiser_state_hooks_surround_saving_and_loading(fw):
    """Each of the four fires once in its turn, and what a hook returns is what is saved or loaded."""
    leaf = fw.scale(3)
    optimizer = fw.sgd(leaf, 0.5)
    order = []

    def doubling_the_rate(name):
        def hook(owner, state):
            order.append(name)
            return state | {"param_groups": [group | {"lr": 2 * group["lr"]} for group in state["param_groups"]]}

        return hook

    fw.register(Hook.LOAD_POST, optimizer, lambda owner: order.append("loaded"))
    fw.register(Hook.LOAD_PRE, optimizer, doubling_the_rate("loading"))
    fw.register(Hook.STATE_DICT_POST, optimizer, doubling_the_rate("saved"))
    fw.register(Hook.STATE_DICT_PRE, optimizer, lambda owner: order.append("saving"))

    fw.load_state_dict(optimizer, fw.state_dict(optimizer))
    fw.train_step(optimizer, leaf, X)
    fw.expect("order", order, ["saving", "saved", "loading", "loaded"])
    fw.expect("weight", leaf.weight, 3 - 4 * STEP)
