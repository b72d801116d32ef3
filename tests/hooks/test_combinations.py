"""Different kinds of hook together: on one module, on a parent and its child, and on one tensor."""

import itertools

import pytest

from hookmatrix_cell import Capability, Hook, hooks
from hookmatrix_cell.crossing import reference
from hookmatrix_cell.crossing.checks import attach_change, attach_observer
from hookmatrix_cell.crossing.kinds import KINDS, WEIGHT_KINDS
from hookmatrix_cell.crossing.reference import DOUBLED, PLUS_ONE
from hookmatrix_cell.crossing.settings import labelled
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import (
    at_every_site,
    at_module_sites,
    in_python_modes,
    in_quick_modes,
    needs_no_hook,
    only_on,
    requires,
)

CHANGING = [kind for kind in KINDS if kind.result]
OBSERVING = [kind for kind in KINDS if not kind.result]
OF_MODULES = [kind for kind in CHANGING if kind.name not in {*WEIGHT_KINDS, "saved_tensors"}]
COMPILABLE = [kind for kind in KINDS if kind.plus_one]


def of_pairs(pairs):
    """Run once for each pair of kinds that the framework has."""
    parameters = [pytest.param(a, b, id=f"{a.name}-{b.name}", marks=[*a.marks, *b.marks]) for a, b in pairs]
    return pytest.mark.parametrize(("first", "second"), parameters)


def expect_results(fw, net, on_leaf, on_parent=()):
    expected = reference.results(on_leaf, on_parent)
    for label, value in labelled(fw.backward(net, X)).items():
        fw.expect(label, value, expected[label])


def enclosing(child, x):
    """Operations of its own keep a parent's tensors apart from its child's."""
    return child(x * 1.0) * 1.0


@of_pairs(itertools.combinations(CHANGING, 2))
def test_two_kinds_on_one_module(fw, first, second):
    """Hooks of two kinds on one module both apply, each once and in its place."""
    net, leaf = fw.model()
    attach_change(fw, first, leaf, PLUS_ONE)
    attach_change(fw, second, leaf, DOUBLED)

    expect_results(fw, net, [(first.point, PLUS_ONE), (second.point, DOUBLED)])


@of_pairs(itertools.product(CHANGING, OBSERVING))
def test_observer_beside_another_kind(fw, first, second):
    """A kind of hook that can only observe fires once beside each other kind, and leaves its change alone."""
    net, leaf = fw.model()
    calls = []
    attach_change(fw, first, leaf)
    attach_observer(fw, second, leaf, calls)

    expect_results(fw, net, [(first.point, PLUS_ONE)])
    fw.expect("calls", len(calls), 1)


@of_pairs(itertools.product(OF_MODULES, CHANGING))
def test_kinds_on_a_parent_and_its_child(fw, first, second):
    """A hook on a parent encloses a hook on its child, whatever their kinds."""
    leaf = attach_change(fw, second, fw.scale(3), PLUS_ONE)
    parent = attach_change(fw, first, fw.parent(enclosing, leaf), DOUBLED)

    expect_results(fw, fw.around(parent), [(second.point, PLUS_ONE)], [(first.point, DOUBLED)])


@in_quick_modes
@of_pairs(itertools.combinations(COMPILABLE, 2))
def test_two_kinds_in_one_graph(fw, first, second):
    """Hooks of two kinds that compilers can read both apply."""
    net, leaf = fw.model()
    attach_change(fw, first, leaf)
    attach_change(fw, second, leaf)

    expect_results(fw, net, [(first.point, PLUS_ONE), (second.point, PLUS_ONE)])


@only_on("torch")
def test_every_kind_at_once(fw):
    """One hook of every kind on one module applies, each in its place."""
    net, leaf = fw.model()
    changes = list(zip(CHANGING, itertools.cycle([DOUBLED, PLUS_ONE])))
    for kind, change in changes:
        attach_change(fw, kind, leaf, change)

    expect_results(fw, net, [(kind.point, change) for kind, change in changes])


@at_every_site
def test_hook_applies_after_other_kinds_were_removed(fw, site):
    """A module that has run with a pre-hook and a forward hook, and lost both, can be hooked again."""
    net, leaf = fw.model()
    handles = [fw.on_forward_pre(leaf, hooks.input_doubled), fw.on_forward(leaf, hooks.output_doubled)]
    site.measure(fw, net)
    for handle in handles:
        handle.remove()
    site.register(fw, leaf, site.plus_one)

    fw.expect("result", site.measure(fw, net), site.result(lambda value: value + 1))


@at_module_sites
def test_parents_pre_hook_may_hook_the_child(fw, site):
    """A hook that the parent's pre-hook puts on the child applies to that same call."""
    net, leaf = fw.model()

    def hook_the_child(module, args):
        site.register(fw, leaf, site.plus_one)

    fw.on_forward_pre(net, hook_the_child)

    fw.expect("result", site.measure(fw, net), site.result(lambda value: value + 1))


@only_on("torch")
@at_module_sites
def test_global_hook_may_remove_a_local_one(fw, site):
    """A global pre-hook that removes a child's hook while the parent is called takes it out of that same call."""
    net, leaf = fw.model()
    handle = site.register(fw, leaf, site.doubled)
    site.register(fw, leaf, site.plus_one)
    fw.register(Hook.GLOBAL_FORWARD_PRE, None, lambda module, args: handle.remove() if module is net else None)

    fw.expect("result", site.measure(fw, net), site.result(lambda value: value + 1))


@in_python_modes
@requires(Hook.BACKWARD, Capability.UNUSED_OUTPUTS)
def test_backward_hooks_on_a_module_with_an_unused_output(fw):
    """Observing backward hooks fire once each, and leave the gradient, when the loss uses one of two outputs."""
    calls = []

    def count(*args):
        calls.append(1)

    def both(x):
        features = x * 3.0
        return features * 2.0, features

    def first_of(child, x):
        return child(x)[0]

    leaf = fw.function(both)
    fw.on_backward_pre(leaf, count)
    fw.on_backward(leaf, count)

    fw.expect("input gradient", fw.backward(fw.parent(first_of, leaf), X).input, 6 * G)
    fw.expect("calls", len(calls), 2)


@requires(Hook.BACKWARD_PRE)
def test_backward_pre_hook_on_a_first_layer_causes_no_warning(fw):
    """A pre-hook needs no gradient of the input, so an input without one is no reason to warn."""
    leaf = fw.scale(3)
    fw.on_backward_pre(leaf, hooks.grad_output_doubled)

    fw.expect("weight gradients", fw.backward(leaf, X, for_inputs=False).weights, [2 * G * X])
    fw.expect_no_warning()


@in_python_modes
@only_on("torch", "paddle")
def test_hooks_of_successive_weights_run_last_layer_first(fw):
    """Each weight's hook and post-accumulate hook run as its gradient is ready, so from the last layer to the first."""
    layers = {"first": fw.scale(2), "second": fw.scale(3), "third": fw.scale(5)}
    order = []
    for name, layer in layers.items():
        fw.on_grad(layer.weight, lambda grad, name=name: order.append(name))
        fw.register(Hook.POST_ACCUMULATE, layer.weight, lambda *args, name=name: order.append(f"{name} stored"))

    fw.accumulate(fw.chain(*layers.values()), X)
    fw.expect("order", order, ["third", "third stored", "second", "second stored", "first", "first stored"])


@in_python_modes
@only_on("paddle")
def test_hooks_of_a_dozen_weights_run_last_layer_first(fw):
    """The order also holds where the layers' numbers have one digit and two."""
    layers = [fw.scale(1) for _ in range(12)]
    order = []
    for number, layer in enumerate(layers):
        fw.on_grad(layer.weight, lambda grad, number=number: order.append(number))

    fw.accumulate(fw.sequential(*layers), X)
    fw.expect("order", order, list(reversed(range(12))))


@only_on("torch")
@in_python_modes
def test_hooks_of_leaves_and_values_interleave(fw):
    """A leaf's hooks run as soon as its gradient is ready, before those of a value further from the loss."""
    order = []
    first, second = fw.scale(2), fw.scale(3)

    def watch(module, args, output):
        output.register_hook(lambda grad: order.append("between"))

    fw.on_forward(first, watch)
    for name, weight in [("first", first.weight), ("second", second.weight)]:
        fw.on_grad(weight, lambda grad, name=name: order.append(name))
        fw.register(Hook.POST_ACCUMULATE, weight, lambda weight, name=name: order.append(f"{name} stored"))

    fw.accumulate(fw.chain(first, second), X)
    fw.expect("order", order, ["second", "second stored", "between", "first", "first stored"])


@only_on("torch")
def test_every_hook_of_one_leaf_runs_in_its_turn(fw):
    """On a weight: its own hook, the hook on several gradients, its node's pre-hook, post-accumulate, node hook."""
    leaf = fw.scale(3)
    spy, calls = fw.spy()
    node = fw.adapter.package.autograd.graph.get_gradient_edge(leaf.weight).node
    fw.register(Hook.TENSOR, node, lambda *args: spy("node"))
    fw.register(Hook.POST_ACCUMULATE, leaf.weight, lambda weight: spy("stored", weight.grad))
    fw.register(Hook.NODE_PRE, node, lambda grads: spy("node pre", *grads) or (grads[0] * 2.0,))
    fw.on_grad(leaf.weight, hooks.plus_one)
    fw.on_all_grads([leaf.weight], lambda grads: spy("all", *grads))

    fw.accumulate(leaf, X)
    hooked = G * X + 1
    fw.expect("calls", calls, [("all", hooked), ("node pre", hooked), ("stored", 2 * hooked), ("node",)])


@only_on("torch")
@needs_no_hook
def test_hook_on_any_of_several_gradients_fires_once_in_each_pass(fw):
    """With `mode="any"` it receives the first gradient that is ready, after that tensor's own hook."""
    spy, calls = fw.spy()

    def body(x):
        a = x * 3.0
        b = a * 7.0
        fw.on_grad(b, hooks.plus_one)
        fw.adapter.package.autograd.graph.register_multi_grad_hook([a, b], spy, mode="any")
        return b * 5.0

    pull = fw.pullback(fw.function(body), X)
    pull(G)
    pull(Y)
    fw.expect("calls", calls, [(5 * G + 1,), (5 * Y + 1,)])


@only_on("torch")
def test_hook_on_several_gradients_under_the_functional_api(fw):
    """It fires when the gradients are those that `autograd.grad` was asked for, leaves included."""
    spy, calls = fw.spy()
    x = fw.variable(X)
    y = x * 3.0
    fw.on_all_grads([x, y], lambda grads: spy(*grads))

    fw.expect("input gradient", fw.adapter.package.autograd.grad(y, x, fw.tensor(G))[0], 3 * G)
    fw.expect("calls", calls, [(3 * G, G)])


@only_on("torch", "paddle")
def test_hook_on_a_value_that_the_functional_api_is_asked_for(fw):
    """The gradient that `grad` returns for an intermediate value is what its hook made of it."""
    package = fw.adapter.package
    grad = package.grad if package.__name__ == "paddle" else package.autograd.grad
    y = fw.variable(X) * 3.0
    fw.on_grad(y, hooks.plus_one)

    fw.expect("gradient", grad(y * 5.0, y, fw.tensor(G))[0], 5 * G + 1)


@only_on("torch", "paddle")
def test_hook_may_run_a_backward_pass_of_its_own(fw):
    """A backward pass that a tensor hook starts fires its own hooks, and the outer pass goes on."""
    side, side_leaf = fw.model()
    fw.on_grad(side_leaf.weight, hooks.plus_one)

    def differentiate(grad):
        with fw.adapter.package.enable_grad():
            return grad + fw.backward(side, X).weights[1]

    fw.expect("input gradient", fw.backward(fw.around(fw.tap(differentiate)), X).input, 2 * (5 * G + 10 * G * X + 1))
