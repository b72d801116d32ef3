"""Hooks at each position in a recomputed part, in each style of recomputation."""

import functools
import operator

import numpy as np
import pytest

from hookmatrix_cell import Capability
from hookmatrix_cell.crossing import Settings, check_change, check_observer
from hookmatrix_cell.crossing.kinds import WEIGHT_KINDS
from hookmatrix_cell.crossing.reference import INPUT_GRADIENT, OUTPUT
from hookmatrix_cell.features import control
from hookmatrix_cell.inputs import G, X
from hookmatrix_cell.marks import in_quick_modes, needs, only_on, requires

SETTINGS = Settings(requires(Capability.RECOMPUTATION))
TORCH = only_on("torch")


def first_in_part(fw, leaf, recomputed):
    return fw.chain(fw.scale(2), recomputed(fw.chain(leaf, fw.scale(5))))


def last_in_part(fw, leaf, recomputed):
    return fw.chain(recomputed(fw.chain(fw.scale(2), leaf)), fw.scale(5))


def middle_of_part(fw, leaf, recomputed):
    return recomputed(fw.around(leaf))


def whole_part(fw, leaf, recomputed):
    return fw.around(recomputed(leaf))


def add_styles(name, summary, compute, *marks, **options):
    """Add `compute(fw, hooked, recomputed)` as a setting for each of the two styles."""
    for style, reentrant in [("reentrant", True), ("non_reentrant", False)]:

        def setting(fw, hooked, reentrant=reentrant):
            return compute(fw, hooked, functools.partial(fw.recomputed, reentrant=reentrant))

        setting.__name__ = f"{style}_{name}"
        setting.__doc__ = f"{summary} Recomputation is {style.replace('_', '-')}."
        SETTINGS.add(*marks, **options)(setting)


def at_position(build):
    return lambda fw, hooked, recomputed: fw.backward(build(fw, hooked(fw.scale(3)), recomputed), X)


def before_the_part(fw, hooked, recomputed):
    return fw.backward(fw.chain(fw.scale(2), hooked(fw.scale(3)), recomputed(fw.scale(5))), X)


def around_the_part(fw, hooked, recomputed):
    return fw.backward(fw.around(hooked(fw.parent(call_child, recomputed(fw.scale(3))))), X)


def call_child(child, x):
    return child(x)


def frozen_in_the_part(fw, hooked, recomputed):
    leaf = hooked(fw.scale(3))
    fw.freeze_parameter(leaf.weight)
    result = fw.backward(middle_of_part(fw, leaf, recomputed), X)
    return {OUTPUT: result.output, INPUT_GRADIENT: result.input}


def differentiated_twice(fw, hooked, recomputed):
    x = fw.variable(X)
    output = first_in_part(fw, hooked(fw.scale(3)), recomputed)(x)
    loss = (output * fw.tensor(G)).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    return {OUTPUT: output, INPUT_GRADIENT: x.grad * 0.5}


add_styles("first", "A module is the first in a recomputed part.", at_position(first_in_part), forward_calls=2)
add_styles("last", "A module is the last in a recomputed part.", at_position(last_in_part), forward_calls=2)
add_styles("alone", "A module is recomputed by itself.", at_position(whole_part), forward_calls=2)
add_styles(
    "middle",
    "A module is inside a recomputed part.",
    at_position(middle_of_part),
    forward_calls=2,
    compiled=True,
    # The compilable tensor hook does not ask whether its tensor has a gradient, and at first it has none.
    # With a backward hook in the part, torch compiles nothing.
    eager_kinds={"output_tensor", "backward_pre", "backward"},
)
add_styles("before", "A recomputed part takes a module's output.", before_the_part)
add_styles("around", "A module's child is recomputed.", around_the_part, without={"saved_tensors"})
add_styles("frozen", "A recomputed module is frozen.", frozen_in_the_part, forward_calls=2, without=WEIGHT_KINDS)
add_styles(
    "second_pass",
    "A recomputed part is differentiated twice over one graph.",
    differentiated_twice,
    only_on("torch", "paddle"),
    forward_calls=3,
    backward_calls=2,
    without={"post_accumulate"},
)


def checkpointed(fw, child, **options):
    from torch.utils.checkpoint import checkpoint

    return fw.parent(lambda module, x: checkpoint(module, x, use_reentrant=False, **options), child)


def keeping(*operations):
    """A `context_fn` for selective recomputation, which keeps the results of these operations."""
    from torch.utils.checkpoint import create_selective_checkpoint_contexts

    return functools.partial(create_selective_checkpoint_contexts, list(operations))


@SETTINGS.add(TORCH, forward_calls=2)
def recomputed_to_the_end(fw, hooked):
    """The last module of a part is recomputed with early stopping off."""
    return fw.backward(last_in_part(fw, hooked(fw.scale(3)), lambda part: checkpointed(fw, part, early_stop=False)), X)


@SETTINGS.add(TORCH, forward_calls=2, readable=False)
def recomputed_selectively(fw, hooked):
    """A part keeps the results of its products, and recomputes the rest."""
    import torch

    net = checkpointed(fw, fw.around(hooked(fw.scale(3))), context_fn=keeping(torch.ops.aten.mul.Tensor))
    return fw.backward(net, X)


@SETTINGS.add(TORCH, forward_calls=3)
def recomputed_inside_another_part(fw, hooked):
    """A recomputed part lies inside another."""
    inner = fw.recomputed(fw.chain(hooked(fw.scale(3)), fw.scale(5)), reentrant=True)
    return fw.backward(fw.recomputed(fw.chain(fw.scale(2), inner), reentrant=True), X)


@SETTINGS.add(TORCH, forward_calls=2)
def recomputed_in_segments(fw, hooked):
    """`checkpoint_sequential` recomputes the first segment of a container."""
    from torch.utils.checkpoint import checkpoint_sequential

    members = fw.sequential(fw.scale(2), hooked(fw.scale(3)), fw.scale(5), *[fw.function(lambda x: x)] * 3)
    return fw.backward(fw.parent(lambda child, x: checkpoint_sequential(child, 2, x, use_reentrant=False), members), X)


@SETTINGS.with_changing_hooks()
@in_quick_modes
def test_hook_applies_under_recomputation(fw, setting, kind):
    """Each kind of hook changes the right value, once, in or beside a recomputed part."""
    check_change(fw, setting, kind)


@SETTINGS.with_every_hook()
def test_observer_under_recomputation(fw, setting, kind):
    """Each kind of hook gets the right arguments in or beside a recomputed part, and neither changes nor warns."""
    check_observer(fw, setting, kind)


def peak_squared(x):
    return (x * x.max()).square()


def slope_of_peak(fw, layer, kept):
    import torch

    net = checkpointed(fw, layer, context_fn=keeping(operator.attrgetter(kept)(torch.ops.aten)))
    return fw.backward(net, np.array([1, 2], "float32"), seed=[1, 1]).input


KEPT = {"max": "max.default", "mul": "mul.Tensor"}


@control
def selective_recomputation(fw):
    """A part keeps the results of one operation, recomputes the rest, and gives the right gradient."""
    for name, kept in KEPT.items():
        fw.expect(name, slope_of_peak(fw, fw.function(peak_squared), kept), [8, 36])


@TORCH
@needs(selective_recomputation)
@pytest.mark.parametrize("kept", KEPT.values(), ids=KEPT)
@pytest.mark.parametrize("when", ["once_a_step", "each_call"])
def test_computing_observer_under_selective_recomputation(fw, kept, when):
    """A hook that only takes a statistic, with an operation whose results are kept, leaves the gradient right."""
    layer, statistics = fw.function(peak_squared), []

    def observe(module, args):
        if when == "each_call" or not statistics:
            statistics.append((args[0].detach() * 100).max().item())

    fw.on_forward_pre(layer, observe)

    fw.expect("input gradient", slope_of_peak(fw, layer, kept), [8, 36])
    fw.expect("first statistic", statistics[:1], [200])
