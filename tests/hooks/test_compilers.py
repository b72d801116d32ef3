"""Hooks where a compiler cuts, repeats or wraps a model."""

import copy
import functools

import numpy as np
import pytest

from hookmatrix_cell import Capability, Hook, controls, hooks
from hookmatrix_cell.crossing import Settings, check_change
from hookmatrix_cell.crossing.kinds import GLOBAL_KINDS, KINDS
from hookmatrix_cell.features import control, control_in_each_mode
from hookmatrix_cell.inputs import G, X, Y
from hookmatrix_cell.marks import (
    at_every_site,
    at_forward_sites,
    at_module_sites,
    in_python_modes,
    in_quick_modes,
    needs,
    not_in,
    only_on,
    requires,
)

FORWARD_ONLY = requires(Capability.FORWARD_PASS)
UNCOMPILABLE = {kind.name for kind in KINDS if not kind.plus_one}
BREAKS = Settings(only_on("torch", "paddle"), FORWARD_ONLY)
WRAPPERS = Settings()


def graph_break(fw):
    """A module at which the compiler ends one graph and begins another."""
    if fw.adapter.package.__name__ == "torch":
        from torch._dynamo import graph_break as cut
    else:
        from paddle.jit.sot.psdb import breakgraph as cut

    def body(x):
        cut()
        return x * 1.0

    return fw.function(body)


@BREAKS.add(compiled=True, without=UNCOMPILABLE)
def graph_break_inside(fw, hooked):
    """The graph breaks inside a module."""
    return fw.backward(fw.around(hooked(fw.chain(fw.scale(3), graph_break(fw)))), X)


@BREAKS.add(compiled=True, without=UNCOMPILABLE)
def graph_break_after(fw, hooked):
    """The graph breaks just after a module."""
    return fw.backward(fw.around(fw.chain(hooked(fw.scale(3)), graph_break(fw))), X)


@BREAKS.with_changing_hooks()
@in_python_modes
def test_hook_applies_across_a_graph_break(fw, setting, kind):
    """Each kind of hook that compilers can read applies once, wherever the graph breaks."""
    check_change(fw, setting, kind)


def counting(graphs):
    """A torch.compile back end that runs the graph as it is, and notes each run."""
    return lambda graph, inputs: lambda *args: graphs.append(1) or graph.forward(*args)


def run_with_compiled_part(fw, net, graphs):
    """Differentiate a model, and check that its compiled part ran as a graph."""
    import torch

    try:
        result = fw.backward(net, X)
    finally:
        torch.compiler.reset()
    fw.expect("a graph ran", bool(graphs), True)
    return result


PARTLY = {"without": {*UNCOMPILABLE - {"forward_pre_kwargs", "forward_kwargs", "always_call"}, *GLOBAL_KINDS}}


@WRAPPERS.add(only_on("torch"), **PARTLY)
def compiled_in_place(fw, hooked):
    """One module of an eager model is compiled by its own `compile` method."""
    graphs, leaf = [], fw.scale(3)
    leaf.compile(backend=counting(graphs))
    return run_with_compiled_part(fw, fw.around(hooked(leaf)), graphs)


@WRAPPERS.add(only_on("torch"), **PARTLY)
def wrapper_of_a_compiled_module(fw, hooked):
    """An eager model holds the wrapper that `torch.compile` gave for one module."""
    graphs = []
    wrapper = fw.adapter.package.compile(fw.scale(3), backend=counting(graphs))
    return run_with_compiled_part(fw, fw.around(hooked(wrapper)), graphs)


@WRAPPERS.add(only_on("paddle"), without={"saved_tensors"})
def static_layer_in_an_eager_model(fw, hooked):
    """One layer of an eager model was given to `to_static`."""
    return fw.backward(fw.around(hooked(fw.adapter.package.jit.to_static(fw.scale(3), full_graph=True))), X)


# jit compiles the hooks of its input too, and cannot read those of the crossing.
@WRAPPERS.add(only_on("mindspore"), without={"saved_tensors", "input_tensor"})
def jit_cell_in_an_eager_model(fw, hooked):
    """One cell of an eager model has a `construct` under `jit`."""
    mindspore = fw.adapter.package

    class Compiled(mindspore.nn.Cell):
        def __init__(self):
            super().__init__()
            self.weight = mindspore.Parameter(fw.tensor([3, 3]))

        @mindspore.jit
        def construct(self, x):
            return x * self.weight

    return fw.backward(fw.around(hooked(Compiled())), X)


@WRAPPERS.add(only_on("jittor"))
def fused_kernels(fw, hooked):
    """Jittor fuses a model's operations into kernels, as it does by default."""
    with fw.adapter.package.flag_scope(no_fuse=0):
        result = fw.backward(fw.around(hooked(fw.scale(3))), X)
        fw.adapter.package.sync([result.output, result.input, *result.weights])
    return result


@WRAPPERS.with_changing_hooks()
def test_hook_applies_on_a_compiled_part(fw, setting, kind):
    """Each kind of hook applies once on a compiled part of an eager model."""
    check_change(fw, setting, kind)


def copy_of_compiled(fw, hooked):
    """A deep copy of a module that was compiled in place, with another weight than the original's."""
    leaf = fw.scale(7)
    leaf.compile(backend="eager")
    duplicate = copy.deepcopy(leaf)
    fw.assign(duplicate.weight, [3, 3])
    try:
        return fw.forward(hooked(duplicate), X)
    finally:
        fw.adapter.package.compiler.reset()


@control
def copies_of_compiled_modules(fw):
    """A deep copy of a module that was compiled in place computes with its own weight."""
    fw.expect("output", copy_of_compiled(fw, lambda module: module), 3 * X)


@only_on("torch")
@needs(copies_of_compiled_modules)
def test_hook_on_the_copy_of_a_compiled_module(fw):
    """A hook on the copy of a module that was compiled in place applies to the copy."""

    def hooked(module):
        fw.on_forward(module, hooks.output_plus_one)
        return module

    fw.expect("output", copy_of_compiled(fw, hooked), 3 * X + 1)


def at_two_places(child, x):
    return child(x) + child(x * 2.0)


def in_a_loop(child, x):
    total = x * 0.0
    for factor in (1.0, 2.0):
        total = total + child(x * factor)
    return total


def written_twice(fw, leaf):
    """The attribute is read anew at each of the two calls, which a compiler that parses source can tell."""

    def compute(self, x):
        return self.child(x) + self.child(x * 2.0)

    net = type("Twice", (fw.adapter.module_type,), {fw.adapter.forward_method: compute})()
    net.child = leaf
    return net


CALL_SITES = {
    "attribute": written_twice,
    "argument": lambda fw, leaf: fw.parent(at_two_places, leaf),
    "loop": lambda fw, leaf: fw.parent(in_a_loop, leaf),
}


@control_in_each_mode
def repeated_calls(fw):
    """A model calls one child twice, in each of three ways to write that."""
    for name, build in CALL_SITES.items():
        fw.expect(name, fw.forward(build(fw, fw.scale(3)), X), 9 * X)


@in_quick_modes
@FORWARD_ONLY
@needs(repeated_calls)
@at_forward_sites
@pytest.mark.parametrize("build", CALL_SITES.values(), ids=CALL_SITES)
def test_hook_applies_once_at_each_call_site(fw, site, build):
    """A child that is called in two places has its hook applied once at each."""
    leaf = fw.scale(3)
    site.register(fw, leaf, site.doubled)

    fw.expect("output", fw.forward(build(fw, leaf), X), 18 * X)


def hook_in_a_helper(y):
    y.register_hook(hooks.plus_one)


def calls_a_helper(x):
    y = x * 3.0
    hook_in_a_helper(y)
    return y * 5.0


@in_quick_modes
def test_tensor_hook_registered_by_a_helper_applies(fw):
    """A hook belongs to the tensor, so one that a called function registers applies to the caller's uses."""
    fw.expect("input gradient", fw.backward(fw.function(calls_a_helper), X).input, 3 * (5 * G + 1))


@in_quick_modes
def test_tensor_hook_registered_by_a_pre_hook_applies(fw):
    """A pre-hook can hook the gradient of the input that it observes."""

    def hook_the_input(module, args):
        args[0].register_hook(hooks.plus_one)

    net, leaf = fw.model()
    fw.on_forward_pre(leaf, hook_the_input)

    fw.expect("input gradient", fw.backward(net, X).input, 2 * (15 * G + 1))


class Shift:
    def __init__(self, amount):
        self.amount = amount

    def __call__(self, module, args, output):
        return output + self.amount

    def method(self, module, args, output):
        return output + self.amount


def shifted_by(amount, module, args, output):
    return output + amount


def as_a_lambda():
    # MindSpore can read a lambda only if it has its line to itself.
    return lambda module, args, output: output + 1.0


@in_quick_modes
@FORWARD_ONLY
@pytest.mark.parametrize(
    "hook",
    [Shift(1.0), Shift(1.0).method, functools.partial(shifted_by, 1.0), as_a_lambda()],
    ids=["object", "method", "partial", "lambda"],
)
def test_any_callable_is_compiled_beside_a_function(fw, hook):
    """A hook that is no plain function applies in its turn between two that are."""
    net, leaf = fw.model()
    fw.on_forward(leaf, hooks.output_doubled)
    fw.on_forward(leaf, hook)
    fw.on_forward(leaf, hooks.output_doubled)

    fw.expect("outputs", [fw.forward(net, X), fw.forward(net, X)], [10 * (12 * X + 1)] * 2)


@in_python_modes
@FORWARD_ONLY
def test_hook_reads_its_state_anew_at_each_call(fw):
    """A change to a value that a hook reads shows in the next call."""
    net, leaf = fw.model()
    shift = Shift(1.0)
    fw.on_forward(leaf, shift.method)

    fw.expect("before", fw.forward(net, X), 5 * (6 * X + 1))
    shift.amount = 2.0
    fw.expect("after", fw.forward(net, X), 5 * (6 * X + 2))


@in_python_modes
@FORWARD_ONLY
@at_forward_sites
@requires(Capability.HOOK_OPTIONS)
@needs(controls.prepend_option)
def test_hook_prepended_after_the_first_call_goes_first(fw, site):
    """The order of hooks is noticed when it changes, though the same two functions remain."""
    net, leaf = fw.model()
    site.register(fw, leaf, site.plus_one)
    handle = site.register(fw, leaf, site.doubled)

    fw.expect("appended", fw.forward(net, X), site.result(lambda value: 2 * (value + 1)))
    handle.remove()
    site.register(fw, leaf, site.doubled, prepend=True)
    fw.expect("prepended", fw.forward(net, X), site.result(lambda value: 2 * value + 1))


@in_quick_modes
@at_module_sites
def test_instances_in_one_model_keep_their_own_hooks(fw, site):
    """Of three modules of one class in one graph, each runs its own hook or none."""
    first, second = fw.scale(2), fw.scale(3)
    site.register(fw, second, site.plus_one)
    site.register(fw, first, hooks.observe)

    fw.expect("result", site.measure(fw, fw.chain(first, second, fw.scale(5))), site.result(lambda value: value + 1))


@control_in_each_mode
def changing_shapes(fw):
    """A model is called with three shapes, one after another."""
    net, _ = fw.model()
    fw.expect("outputs", [fw.forward(net, x) for x in BATCHES], [30 * x for x in BATCHES])


BATCHES = [X, np.stack([X, Y]), np.stack([X, Y, X])]


@in_quick_modes
@FORWARD_ONLY
@needs(changing_shapes)
def test_hooks_apply_after_a_change_of_shape(fw):
    """A model that is compiled again for another shape keeps each hook, once."""
    net, leaf = fw.model()
    fw.on_forward_pre(leaf, hooks.input_plus_one)
    fw.on_forward(leaf, hooks.output_doubled)

    fw.expect("outputs", [fw.forward(net, x) for x in BATCHES], [30 * (2 * x + 1) for x in BATCHES])


@in_quick_modes
@at_every_site
def test_compiling_leaves_the_models_own_hooks(fw, site):
    """After a model was compiled and run, one of its modules still runs its hook once when it is called eagerly."""
    net, leaf = fw.model()
    site.register(fw, leaf, site.doubled)
    fw.backward(net, X)

    eager = fw.adapter.backward(leaf, [fw.variable(X)], fw.tensor(G), [leaf.weight], True)
    doubled = eager.weights[0] if site.name == "parameter" else eager.input
    fw.expect("eager gradient", doubled, 2 * G * X if site.name == "parameter" else 6 * G)


@pytest.mark.also_in("saved")
@only_on("torch", "paddle")
def test_saving_leaves_the_models_own_hooks(fw):
    """After a model was saved, one of its modules still runs each hook once when it is called eagerly."""
    net, leaf = fw.model()
    fw.on_forward_pre(leaf, hooks.input_plus_one)
    fw.on_forward(leaf, hooks.output_doubled)
    fw.forward(net, X)

    fw.expect("eager output", leaf(fw.tensor(X)), 6 * (X + 1))


@only_on("torch")
@pytest.mark.also_in("saved")
@not_in("script")
def test_state_dict_hook_does_not_disturb_saving(fw):
    """A hook that renames a key of the state leaves the saved model's outputs right."""

    def rename(module, state, prefix, metadata):
        state[prefix + "renamed"] = state.pop(prefix + "weight")

    net, leaf = fw.model()
    fw.register(Hook.STATE_DICT_POST, leaf, rename)

    fw.expect("output", fw.forward(net, X), 30 * X)
    fw.expect("state", fw.state_dict(leaf), {"renamed": [3, 3]})
