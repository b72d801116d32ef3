"""Weights that change between the forward pass and the backward pass, or whose gradients go round autograd."""

import re

import pytest

from hookmatrix_cell import Hook, hooks
from hookmatrix_cell.crossing import Settings, check_change, check_observer
from hookmatrix_cell.crossing.checks import attach_observer
from hookmatrix_cell.crossing.kinds import KINDS
from hookmatrix_cell.features import control
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import needs, needs_no_hook, not_on, only_on, raises_without_hooks, requires

SETTINGS = Settings()
KINDS_BY_NAME = {kind.name: kind for kind in KINDS}


def of_kinds(names):
    return pytest.mark.parametrize(
        "kind", [pytest.param(KINDS_BY_NAME[name], id=name, marks=KINDS_BY_NAME[name].marks) for name in names]
    )


def with_a_change(fw, net, change):
    """Differentiate the model, and call `change` between the two passes."""

    def forward_then_change(child, x):
        output = child(x)
        change()
        return output

    return fw.backward(fw.parent(forward_then_change, net), X)


@SETTINGS.add(not_on("jittor"))  # there, an assignment makes a new Var, which the earlier pass did not use
def weight_offloaded_and_restored(fw, hooked):
    """Between the two passes, a weight is given other values and then its own again."""
    leaf = hooked(fw.scale(3))

    def offload_and_restore():
        fw.assign(leaf.weight, [0, 0])
        fw.assign(leaf.weight, [3, 3])

    return with_a_change(fw, fw.around(leaf), offload_and_restore)


@SETTINGS.add()
def weight_replaced(fw, hooked):
    """Between the two passes, a module is given another parameter. The gradient goes to the one that was used."""
    leaf, other = hooked(fw.scale(3)), fw.scale(7)
    return with_a_change(fw, fw.around(leaf), lambda: setattr(leaf, "weight", other.weight))


@SETTINGS.with_changing_hooks()
def test_hook_applies_with_a_changed_weight(fw, setting, kind):
    """Each kind of hook changes the right value, once, though a weight was changed between the two passes."""
    check_change(fw, setting, kind)


@SETTINGS.with_every_hook()
def test_observer_with_a_changed_weight(fw, setting, kind):
    """Each kind of hook receives the values of the forward pass, though a weight was changed after it."""
    check_observer(fw, setting, kind)


def change_in_place(fw, weight):
    """Change a weight as an optimiser does."""
    with fw.no_grad():
        weight[:] = fw.tensor(Y)


def expect_refusal_or_old_gradient(fw, leaf):
    try:
        gradient = with_a_change(fw, fw.around(leaf), lambda: change_in_place(fw, leaf.weight)).input
    except RuntimeError as error:
        if not re.search("in-?place", str(error), re.IGNORECASE):
            raise
    else:
        fw.expect("input gradient", gradient, 30 * G)
    fw.expect("weight", leaf.weight, Y)


@control
def stale_weights(fw):
    """After a weight was changed in place, the backward pass is refused, or uses the weight's earlier values."""
    expect_refusal_or_old_gradient(fw, fw.scale(3))


@not_on("mindspore")  # it misses the change with no hook too
@needs_no_hook
@needs(stale_weights)
@of_kinds(KINDS_BY_NAME)
def test_observer_does_not_hide_a_stale_weight(fw, kind):
    """With any kind of hook, a weight that was changed in place between the passes gives no silently wrong gradient."""
    expect_refusal_or_old_gradient(fw, attach_observer(fw, kind, fw.scale(3), [], readable=False))


@raises_without_hooks
@requires(Hook.SAVED_TENSORS)
def test_packed_copy_outlasts_a_change_to_the_weight(fw):
    """If the pack hook keeps a copy, the weight may be changed in place before the backward pass."""
    leaf = fw.scale(3)

    def packing(child, x):
        with fw.saved_tensors_hooks(lambda tensor: fw.tensor(fw.numpy(tensor)), lambda copy: copy):
            return child(x)

    result = with_a_change(fw, fw.around(fw.parent(packing, leaf)), lambda: change_in_place(fw, leaf.weight))
    fw.expect("input gradient", result.input, 30 * G)
    fw.expect("weight", leaf.weight, Y)


@not_on("jittor")
@of_kinds(["backward_pre", "output_tensor"])
def test_hook_may_bring_a_weight_back_for_the_backward_pass(fw, kind):
    """A forward hook takes a weight's values away, and a gradient hook puts them back in time, in step after step."""
    net, leaf = fw.model()
    stored = []

    def offload(*args):
        stored.append(fw.numpy(leaf.weight))
        fw.assign(leaf.weight, [0, 0])

    fw.on_forward(net.first, offload)
    kind.register(fw, leaf, lambda *args: fw.assign(leaf.weight, stored[-1]))

    fw.expect("input gradients", [fw.backward(net, X).input for _ in range(2)], [30 * G] * 2)
    fw.expect("offloaded", stored, [[3, 3]] * 2)


def fused_layer(fw, after_backward):
    """`3 * x` by a custom function that gives its weight no gradient, as one that keeps its own buffer does."""
    autograd = fw.adapter.package.autograd

    class Fused(getattr(autograd, "PyLayer", None) or autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            return x * weight

        @staticmethod
        def backward(ctx, grad):
            after_backward()
            return grad * 3.0, None

    return fw.parent(lambda child, x: Fused.apply(x, child.weight), fw.scale(3))


@control
def withheld_gradients(fw):
    """A custom function may give None as the gradient of its weight."""
    fw.expect("input gradient", fw.backward(fused_layer(fw, hooks.observe), X).input, 3 * G)


@only_on("torch", "paddle")
@needs(withheld_gradients)
def test_post_accumulate_hook_fires_for_a_withheld_gradient(fw):
    """It fires once in each pass that reaches the weight, also if a custom function gives that no gradient."""
    net, calls = fused_layer(fw, hooks.observe), []
    fw.register(Hook.POST_ACCUMULATE, net.child.weight, lambda *args: calls.append(1))

    fw.backward(net, X)
    fw.expect("calls", len(calls), 1)


@only_on("paddle")
@needs(withheld_gradients)
def test_post_accumulate_hook_may_be_fired_by_hand(fw):
    """A custom function that fires its weight's hook itself adds one call to the one that the pass makes."""
    order = []

    def fire():
        net.child.weight._apply_backward_hook()
        order.append("fired by hand")

    net = fused_layer(fw, fire)
    fw.register(Hook.POST_ACCUMULATE, net.child.weight, lambda: order.append("hook"))

    fw.backward(net, X)
    fw.expect("order", order, ["hook", "fired by hand", "hook"])
