"""Hooks on saving and loading a module's state."""

import pytest

from hookmatrix_cell import Hook, hooks
from hookmatrix_cell.inputs import X, Y
from hookmatrix_cell.marks import raises_without_hooks

of_every_kind = pytest.mark.parametrize(
    "kind",
    [Hook.STATE_DICT_PRE, Hook.STATE_DICT_POST, Hook.LOAD_PRE, Hook.LOAD_POST],
    ids=["save_pre", "save_post", "load_pre", "load_post"],
)


def nested(fw):
    leaf = fw.scale(3)
    return fw.parent(lambda child, x: child(x), leaf), leaf


def round_trip(fw, net, kind):
    state = fw.state_dict(net)
    if kind in {Hook.LOAD_PRE, Hook.LOAD_POST}:
        fw.load_state_dict(net, state)


def test_state_dict_hook_can_edit_the_state(fw):
    """A child's hook finds its weight in the dict, and what it adds there is saved, each time."""

    def add_double(*args):
        state = next(arg for arg in args if isinstance(arg, dict))
        state["extra"] = state.get("extra", state["child.weight"]) * 2.0

    net, leaf = nested(fw)
    fw.register(Hook.STATE_DICT_POST, leaf, add_double)

    fw.expect("states", [fw.state_dict(net), fw.state_dict(net)], [{"child.weight": [3, 3], "extra": [6, 6]}] * 2)


def test_state_dict_hook_may_return_a_new_state(fw):
    """A dict that the outermost module's hook returns is what the caller gets, even an empty one."""
    results = [{"renamed": fw.tensor(Y)}, {}]
    leaf = fw.scale(3)
    fw.register(Hook.STATE_DICT_POST, leaf, lambda *args: results.pop(0))

    fw.expect("states", [fw.state_dict(leaf), fw.state_dict(leaf)], [{"renamed": Y}, {}])


def test_state_dict_hook_receives_module_state_and_prefix(fw):
    """It receives the module, the dict so far and the module's prefix, then the metadata."""
    net, leaf = nested(fw)
    spy, calls = fw.spy(leaf=leaf)
    fw.register(Hook.STATE_DICT_POST, leaf, lambda *args: spy(*args[:3]))

    fw.state_dict(net)
    fw.expect("calls", calls, [("leaf", {"child.weight": [3, 3]}, "child.")])


def test_state_dict_pre_hook_runs_before_the_weights_are_read(fw):
    """It receives the module and its prefix, and a weight that it changes is saved as changed."""
    net, leaf = nested(fw)
    spy, calls = fw.spy(leaf=leaf)

    def change_weight(module, prefix, keep_vars):
        spy(module, prefix)
        fw.assign(module.weight, Y)

    fw.register(Hook.STATE_DICT_PRE, leaf, change_weight)

    fw.expect("state", fw.state_dict(net), {"child.weight": Y})
    fw.expect("calls", calls, [("leaf", "child.")])


def test_load_pre_hook_can_edit_what_is_loaded(fw):
    """It runs before the weights are written, and its change to the dict is what they get."""
    net, leaf = nested(fw)
    spy, calls = fw.spy(leaf=leaf)

    def add_one(module, state, prefix, *rest):
        spy(module, prefix, module.weight)
        state[prefix + "weight"] = state[prefix + "weight"] + 1.0

    fw.register(Hook.LOAD_PRE, leaf, add_one)

    fw.load_state_dict(net, {"child.weight": fw.tensor(Y)})
    fw.expect("output", fw.forward(net, X), (Y + 1) * X)
    fw.expect("calls", calls, [("leaf", "child.", [3, 3])])


@raises_without_hooks
def test_load_post_hook_sees_the_loaded_weights(fw):
    """It runs after the weights are written, and can forgive an unexpected key."""
    net, leaf = nested(fw)
    spy, calls = fw.spy(net=net)

    def forgive(module, incompatible):
        spy(module, leaf.weight, *incompatible.unexpected_keys)
        incompatible.unexpected_keys.clear()

    fw.register(Hook.LOAD_POST, net, forgive)

    fw.load_state_dict(net, {"child.weight": fw.tensor(Y), "stray": fw.tensor(X)})
    fw.expect("calls", calls, [("net", Y, "stray")])


@raises_without_hooks
def test_load_post_hook_on_a_child_can_forgive_a_missing_key(fw):
    """It is told the keys that the state lacked, with their prefixes, and those that it takes out are no error."""
    net, leaf = nested(fw)
    spy, calls = fw.spy(leaf=leaf)
    fw.register(Hook.LOAD_POST, leaf, lambda module, incompatible: spy(module, incompatible.missing_keys.pop()))

    fw.load_state_dict(net, {})
    fw.expect("calls", calls, [("leaf", "child.weight")])


@raises_without_hooks
def test_load_pre_hook_edits_a_copy_of_the_state(fw):
    """What the outermost module's hook puts into the dict is loaded, and the caller's own dict stays as it was."""
    leaf = fw.scale(3)
    fw.register(Hook.LOAD_PRE, leaf, lambda module, state, *rest: state.update(weight=state.pop("old_name")))

    state = {"old_name": fw.tensor(Y)}
    fw.load_state_dict(leaf, state)
    fw.expect("weight", leaf.weight, Y)
    fw.expect("caller's state", state, {"old_name": Y})


@of_every_kind
def test_parents_state_hooks_enclose_the_childs(fw, kind):
    """A parent's pre-hook runs before its child's, and its post-hook after."""
    net, leaf = nested(fw)
    order = []
    fw.register(kind, leaf, lambda *args: order.append("child"))
    fw.register(kind, net, lambda *args: order.append("parent"))

    round_trip(fw, net, kind)
    before = kind in {Hook.STATE_DICT_PRE, Hook.LOAD_PRE}
    fw.expect("order", order, ["parent", "child"] if before else ["child", "parent"])


@of_every_kind
def test_state_hooks_keep_their_order_and_their_module(fw, kind):
    """They run once each in the order of registration, for one module only, and each can be removed, even twice."""
    (net, leaf), (other, _) = nested(fw), nested(fw)
    order = []
    handles = {name: fw.register(kind, leaf, lambda *args, name=name: order.append(name)) for name in "abc"}

    round_trip(fw, net, kind)
    round_trip(fw, other, kind)
    handles["b"].remove()
    handles["b"].remove()
    round_trip(fw, net, kind)
    fw.expect("order", "".join(order), "abcac")


@of_every_kind
def test_exception_in_a_state_hook_reaches_the_caller(fw, kind):
    """Saving or loading fails with the hook's own exception."""
    net, leaf = nested(fw)
    fw.register(kind, leaf, hooks.fail)

    fw.expect_error("error", lambda: round_trip(fw, net, kind), KeyError, "planted in a hook")


def test_loading_weights_keeps_hooks(fw):
    """A forward hook and a hook on the weight both still apply after new weights are loaded."""
    net, leaf = nested(fw)
    fw.on_forward(leaf, hooks.output_doubled)
    fw.on_grad(leaf.weight, hooks.plus_one)

    fw.load_state_dict(net, {"child.weight": fw.variable(Y)})
    result = fw.backward(net, X, seed=[1, 1])
    fw.expect("output", result.output, 2 * Y * X)
    fw.expect("weight gradients", result.weights, [2 * X + 1])
