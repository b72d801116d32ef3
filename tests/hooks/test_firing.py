"""When hooks fire, how often, and on which module."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hookmatrix_cell import hooks
from hookmatrix_cell.features import control_in_each_mode
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import (
    at_every_site,
    at_forward_sites,
    at_module_sites,
    compiled_too,
    in_every_mode,
    in_python_modes,
    in_quick_modes,
    needs,
)


@at_every_site
def test_hook_fires_once_per_call(fw, site):
    """A hook does not fire when it is registered, and then exactly once in each of many runs."""
    net, leaf = fw.model()
    spy, calls = fw.spy()
    site.register(fw, leaf, spy)

    counts = [len(calls)]
    for _ in range(12):
        site.measure(fw, net)
        counts.append(len(calls))
    fw.expect("counts", counts, list(range(13)))


@compiled_too
@at_every_site
def test_python_side_effects_run_on_every_call(fw, site):
    """A hook that appends to a Python list does so on each call, not only while a graph is built."""
    calls = []

    def count(*args):
        calls.append(1)

    net, leaf = fw.model()
    site.register(fw, leaf, count)

    fw.expect("results", [site.measure(fw, net) for _ in range(3)], [site.result()] * 3)
    fw.expect("calls", len(calls), 3)


@pytest.mark.also_in("saved")
def test_python_side_effects_survive_saving(fw):
    """A forward hook that appends to a Python list does so on each call of the model that was saved and loaded."""
    calls = []

    def count(module, args, output):
        calls.append(1)

    net, leaf = fw.model()
    fw.on_forward(leaf, count)

    fw.expect("outputs", [fw.forward(net, X) for _ in range(3)], [30 * X] * 3)
    fw.expect("calls", len(calls), 3)


@compiled_too
@at_module_sites
def test_hook_fires_in_training_and_evaluation(fw, site):
    """Switching a model between training and evaluation neither drops nor repeats a hook."""
    net, leaf = fw.model()
    site.register(fw, leaf, site.plus_one)

    for label, training in [("training", True), ("evaluation", False), ("training again", True)]:
        fw.set_training(net, training)
        fw.expect(label, site.measure(fw, net), site.result(lambda value: value + 1))


@compiled_too
@at_forward_sites
def test_hook_fires_without_gradients(fw, site):
    """Forward hooks fire while gradient recording is off."""
    net, leaf = fw.model()
    site.register(fw, leaf, site.plus_one)

    with fw.no_grad():
        fw.expect("output", fw.forward(net, X), site.result(lambda value: value + 1))


def train_after_evaluating(fw, net):
    with fw.no_grad():
        fw.forward(net, X)
    return fw.backward(net, X, for_inputs=False).weights


@control_in_each_mode
def training_after_evaluating(fw):
    """A model that was first called without gradients gives them in its next call."""
    fw.expect("weight gradients", train_after_evaluating(fw, fw.scale(3)), [G * X])


@in_quick_modes
@needs(training_after_evaluating)
def test_pre_hook_is_differentiated_after_a_call_without_gradients(fw):
    """What a pre-hook gives reaches the weight's gradient, though the model was first called without gradients."""
    leaf = fw.scale(3)
    fw.on_forward_pre(leaf, hooks.input_doubled)

    fw.expect("weight gradients", train_after_evaluating(fw, fw.around(leaf))[1], 20 * G * X)


@in_python_modes
@at_forward_sites
def test_forward_hook_fires_once_while_differentiating(fw, site):
    """A backward pass does not run forward hooks again."""
    net, leaf = fw.model()
    spy, calls = fw.spy()
    site.register(fw, leaf, spy)

    fw.expect("input gradient", fw.backward(net, X).input, 30 * G)
    fw.expect("calls", len(calls), 1)


@at_every_site
def test_hook_belongs_to_one_instance(fw, site):
    """A hook leaves other modules of the class alone, whether they were made before or after it was registered."""
    earlier, _ = fw.model()
    net, leaf = fw.model()
    site.register(fw, leaf, site.plus_one)
    later, _ = fw.model()

    results = [site.measure(fw, model) for model in (earlier, net, later)]
    fw.expect("results", results, [site.result(), site.result(lambda value: value + 1), site.result()])


@at_every_site
def test_instances_keep_their_own_hooks(fw, site):
    """Two modules of one class each run their own hook, and removing one leaves the other."""
    (first, first_leaf), (second, second_leaf) = fw.model(), fw.model()
    handle = site.register(fw, first_leaf, site.plus_one)
    site.register(fw, second_leaf, site.doubled)

    plus_one, doubled = site.result(lambda value: value + 1), site.result(lambda value: 2 * value)
    fw.expect("both", [site.measure(fw, first), site.measure(fw, second)], [plus_one, doubled])
    handle.remove()
    fw.expect("one removed", [site.measure(fw, first), site.measure(fw, second)], [site.result(), doubled])


def test_subclass_and_base_class_can_both_be_hooked(fw):
    """Hooking a subclass that wraps `__call__`, and then an instance of its base class, breaks neither."""
    base_class = fw.module_class(lambda x: x * 3.0)
    entries = []

    class Wrapping(base_class):
        def __call__(self, *args):
            # Jittor raises Python's own limit to a million. Endless recursion then crashes, or ends after a minute.
            entries.append(None)
            if len(entries) > 100:
                raise RecursionError("maximum recursion depth exceeded")
            return super().__call__(*args)

    derived, base = Wrapping(), base_class()
    fw.on_forward(derived, hooks.output_plus_one)
    fw.on_forward(base, hooks.output_doubled)

    fw.expect("base", fw.forward(base, X), 6 * X)
    fw.expect("derived", fw.forward(derived, X), 3 * X + 1)


def test_calling_the_computation_directly_skips_hooks(fw):
    """Hooks belong to calling the module, not to its `forward` method."""
    leaf = fw.scale(3)
    fw.on_forward(leaf, hooks.output_plus_one)

    fw.expect("called", fw.forward(leaf, X), 3 * X + 1)
    fw.expect("direct", getattr(leaf, fw.adapter.forward_method)(fw.tensor(X)), 3 * X)


@in_every_mode
def test_shared_module_fires_hooks_at_each_use(fw):
    """A module that a model calls twice runs its hooks twice."""
    leaf = fw.scale(3)
    fw.on_forward_pre(leaf, hooks.input_plus_one)
    fw.on_forward(leaf, hooks.output_doubled)

    fw.expect("output", fw.forward(fw.chain(leaf, leaf), X), 6 * (6 * (X + 1) + 1))


@in_python_modes
def test_hook_may_call_another_hooked_module(fw):
    """A module that is called from inside a hook runs its own hooks, and is differentiated."""
    net, leaf = fw.model()
    side = fw.scale(7)
    fw.on_forward(side, hooks.output_doubled)
    fw.on_forward(leaf, lambda module, args, output: output + side(args[0]))

    result = fw.backward(net, X)
    fw.expect("output", result.output, 5 * (3 + 14) * 2 * X)
    fw.expect("input gradient", result.input, 5 * (3 + 14) * 2 * G)


def test_recursive_module_fires_hooks_at_each_level(fw):
    """A module that calls itself gives each hook the input and output of that level."""
    leaf = fw.variadic(lambda x, depth: leaf(x * 3.0, depth - 1) * 2.0 if depth else x)
    spy, calls = fw.spy()
    fw.on_forward_pre(leaf, lambda module, args: spy(*args))
    fw.on_forward(leaf, lambda module, args, output: spy(*args, output))

    fw.forward(leaf, X, 1)
    fw.expect("calls", calls, [(X, 1), (3 * X, 0), (3 * X, 0, 3 * X), (X, 1, 6 * X)])


@at_every_site
def test_any_callable_can_be_a_hook(fw, site):
    """A bound method, a partial and an object that counts as false all work, though the caller keeps none of them."""

    class Empty:
        def __call__(self, *args):
            return site.plus_one(*args)

        def __len__(self):
            return 0

    makers = {"method": lambda: Empty().__call__, "partial": lambda: functools.partial(site.plus_one), "object": Empty}
    for label, make in makers.items():
        net, leaf = fw.model()
        site.register(fw, leaf, make())
        fw.expect(label, site.measure(fw, net), site.result(lambda value: value + 1))


def test_hooks_see_a_whole_batch(fw):
    """With three dimensions and thousands of elements, every element passes through each hook once."""
    shape = (4, 513, 2)
    batch = np.linspace(1, 2, np.prod(shape), dtype="float32").reshape(shape)
    net, leaf = fw.model()
    fw.on_forward_pre(leaf, hooks.input_plus_one)
    fw.on_forward(leaf, hooks.output_doubled)
    tap = fw.tap(hooks.plus_one)

    result = fw.backward(fw.chain(net, tap), batch, seed=batch)
    output, gradient = fw.numpy(result.output), fw.numpy(result.input)
    fw.expect("shapes", [output.shape, gradient.shape], [shape, shape])
    fw.expect("wrong outputs", np.sum(~np.isclose(output, 30 * (2 * batch + 1))), 0)
    fw.expect("wrong gradients", np.sum(~np.isclose(gradient, 60 * (batch + 1))), 0)


def test_hooks_fire_in_another_thread(fw):
    """Hooks belong to the module, not to the thread that registered them."""
    leaf = fw.function(lambda number: number * 3)
    fw.on_forward_pre(leaf, hooks.input_plus_one)
    fw.on_forward(leaf, hooks.output_doubled)

    with ThreadPoolExecutor(1) as pool:
        fw.expect("output", pool.submit(fw.forward, leaf, 4).result(), 30)
